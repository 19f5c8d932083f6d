// The accumulator machine that interprets a chain of elementwise ops.
//
// A thread decodes each step once for its 4 to 32 elements. The running value stays in registers.
// The others lie in the thread's own slots of shared memory, since registers cannot be indexed at
// run time. Every branch is uniform.
#pragma once

#include "phi/kernels/common/elementwise/activation_functors.h"
#include "phi/kernels/common/elementwise/arithmetic_functors.h"
#include "phi/kernels/common/elementwise/math_functors.h"
#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/division.cuh"
#include "phi/kernels/gpu/elementwise/chain_program.h"
#include "phi/kernels/gpu/elementwise/codec.cuh"

namespace phi::inline v1::functors {

/// In the order of kChainFunctions.
using ChainFunctors =
    std::tuple<Add, Subtract, Multiply, Divide, Maximum, Minimum, ScaleThenShift, Clip, Abs, Square,
               Reciprocal, Sqrt, Rsqrt, Exp, Log, Erf, RoundToward<-1>, Relu, Relu6, LeakyRelu,
               Sigmoid, Tanh, Silu, Gelu, Hardswish, Hardsigmoid, Softplus, Mish, Elu, ReluGrad,
               Relu6Grad, LeakyReluGrad, SigmoidGrad, TanhGrad, SiluGrad, GeluGrad, HardswishGrad,
               DequantizeAffine, QuantizeAffine>;
static_assert(std::tuple_size_v<ChainFunctors> == kChainFunctions.size());

}  // namespace phi::inline v1::functors

namespace phi::inline v1::gpu {

template <int kWidth>
class ChainMachine {
 public:
  using Values = Pack<float, kWidth>;

  __device__ explicit ChainMachine(const ChainProgram& program) : program_(program) {
    extern __shared__ __align__(kVecBytes) std::byte shared[];
    slots_ = SharedAddress(shared) + threadIdx.x * program.SharedBytesOfThread(kWidth);
    // The compiler would work it out again at each use.
    asm("" : "+r"(slots_));
  }

  __device__ __forceinline__ void SetInput(int index, const Values& values) {
    Keep(program_.input_slots[index], values);
    if (index == 0) accumulator_ = values;
  }

  __device__ __forceinline__ const Values& Run() {
#pragma unroll 1
    for (int index = 0; index < program_.steps; ++index) {
      const ChainInstruction& step = program_.instructions[index];
      if (step.sources[0] != ChainInstruction::kAccumulator)
        accumulator_ = step.sources[0] >= 0 ? LoadShared<Values>(AddressOf(step.sources[0]))
                                            : Repeated<kWidth>(step.numbers[0]);
      Dispatch<0, std::tuple_size_v<functors::ChainFunctors>>(step);
      Keep(step.kept, accumulator_);
    }
    return accumulator_;
  }

 private:
  static constexpr int kPiece = std::min(kWidth, 8);
  using Piece = Pack<float, kPiece>;

  __device__ std::uint32_t AddressOf(int slot) const { return slots_ + slot * sizeof(Values); }

  __device__ __forceinline__ void Keep(int slot, const Values& values) const {
    if (slot != ChainInstruction::kNotKept) StoreShared(AddressOf(slot), values);
  }

  template <int kSize>
  __device__ __forceinline__ static Pack<float, kSize> Repeated(float number) {
    Pack<float, kSize> values;
#pragma unroll
    for (float& value : values.elements) value = number;
    return values;
  }

  template <class F, class... Pieces>
  __device__ __forceinline__ static Piece Call(const Pieces&... operands) {
    if constexpr (std::same_as<F, functors::Divide>) {
      return Quotients(operands...);
    } else if constexpr (std::same_as<F, functors::Reciprocal>) {
      return Quotients(Repeated<kPiece>(1), operands...);
    } else if constexpr (std::same_as<F, functors::Sqrt>) {
      return SquareRoots(operands...);
    } else if constexpr (std::same_as<F, functors::Rsqrt>) {
      return Call<functors::Reciprocal>(SquareRoots(operands...));
    } else {
      return ApplyToPacks<F>(operands...);
    }
  }

  // Piece by piece, so that the other operands take few registers.
  template <class Change>
  __device__ __forceinline__ void Update(const Change& change) {
    auto pieces = BitCast<Pack<Piece, kWidth / kPiece>>(accumulator_);
#pragma unroll
    for (int i = 0; i < kWidth / kPiece; ++i) pieces[i] = change(pieces[i], i * sizeof(Piece));
    accumulator_ = BitCast<Values>(pieces);
  }

  template <class F, bool kIsShort, int... kIndex>
  __device__ __forceinline__ void Apply(const ChainInstruction& step,
                                        std::integer_sequence<int, kIndex...> /*reads*/) {
    const auto number = [&](int operand, int /*at*/) {
      return Repeated<kPiece>(step.numbers[operand]);
    };
    const auto slot = [&](int operand, int at) {
      return LoadShared<Piece>(AddressOf(step.sources[operand]) + at);
    };
    const auto either = [&](int operand, int at) {
      return step.sources[operand] >= 0 ? slot(operand, at) : number(operand, at);
    };
    const auto apply = [&](const auto& read) {
      if constexpr (kIsShort && sizeof...(kIndex) == 2) {
        if (step.is_reversed)
          return Update([&](const Piece& own, int at) { return Call<F>(read(1, at), own); });
      }
      Update([&](const Piece& own, int at) {
        return Call<F>((kIndex == 0 ? own : read(kIndex, at))...);
      });
    };
    if constexpr (!kIsShort) {
      apply(either);
    } else if (step.sources[1] < 0 && step.sources[2] < 0) {
      apply(number);
    } else if constexpr (sizeof...(kIndex) == 2) {
      apply(slot);
    } else {
      apply(either);
    }
  }

  // A binary search for the step's functor.
  template <int kBegin, int kEnd>
  __device__ __forceinline__ void Dispatch(const ChainInstruction& step) {
    if constexpr (kEnd - kBegin == 1) {
      using F = std::tuple_element_t<kBegin, functors::ChainFunctors>;
      Apply<F, (kBegin < ChainInstruction::kShortFunctions)>(step, typename F::Reads{});
      if constexpr (kBegin >= ChainInstruction::kShortFunctions ||
                    std::same_as<F, functors::Divide>) {
        // A result that branches made would get other registers than the accumulator's, and then
        // every step of any function would end by copying it.
#pragma unroll
        for (float& value : accumulator_.elements) value = __fmul_rn(value, program_.one);
      }
    } else if (constexpr int kMiddle = (kBegin + kEnd) / 2; step.function < kMiddle) {
      Dispatch<kBegin, kMiddle>(step);
    } else {
      Dispatch<kMiddle, kEnd>(step);
    }
  }

  const ChainProgram& program_;
  /// This thread's, as an address in shared memory.
  std::uint32_t slots_;
  Values accumulator_;
};

}  // namespace phi::inline v1::gpu
