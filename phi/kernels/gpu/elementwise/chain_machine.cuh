// The accumulator machine that interprets a chain of elementwise ops.
//
// A thread decodes each step once for its 4 to 16 elements. The running value stays in registers.
// The others lie in the thread's own slots of shared memory, since registers cannot be indexed at
// run time. Every branch is uniform.
#pragma once

#include "phi/kernels/common/elementwise/activation_functors.h"
#include "phi/kernels/common/elementwise/arithmetic_functors.h"
#include "phi/kernels/common/elementwise/math_functors.h"
#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/common/quantize/functors.h"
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

  __device__ explicit ChainMachine(const ChainProgram& program) : program_(program) {}

  __device__ __forceinline__ void SetInput(int index, const Values& values) {
    Keep(program_.input_slots[index], values);
    if (index == 0) accumulator_ = values;
  }

  __device__ __forceinline__ const Values& Run() {
#pragma unroll 1
    for (int index = 0; index < program_.steps; ++index) {
      const ChainInstruction& step = program_.instructions[index];
      if (step.sources[0] != ChainInstruction::kAccumulator) accumulator_ = Read(step, 0);
      Dispatch<0, std::tuple_size_v<functors::ChainFunctors>>(step);
      Keep(step.kept, accumulator_);
    }
    return accumulator_;
  }

 private:
  static constexpr int kQuads = kWidth / 4;
  /// From `add` to `clip`, copying a number for each element would cost as much as the op.
  static constexpr int kShortFunctions = 8;

  // Neighbouring threads have neighbouring quads, so no access has a bank conflict.
  __device__ static float4& Quad(int slot, int quad) {
    extern __shared__ float4 slots[];
    return slots[(slot * kQuads + quad) * blockDim.x + threadIdx.x];
  }

  __device__ __forceinline__ void Keep(int slot, const Values& values) const {
    if (slot == ChainInstruction::kNotKept) return;
    const auto quads = BitCast<Pack<float4, kQuads>>(values);
#pragma unroll
    for (int i = 0; i < kQuads; ++i) Quad(slot, i) = quads[i];
  }

  template <bool kIsNumber = false>
  __device__ __forceinline__ Values Read(const ChainInstruction& step, int operand) const {
    Pack<float4, kQuads> quads;
    if (const int source = step.sources[operand]; !kIsNumber && source >= 0) {
#pragma unroll
      for (int i = 0; i < kQuads; ++i) quads[i] = Quad(source, i);
    } else {
      const float number = step.numbers[operand];
#pragma unroll
      for (float4& quad : quads.elements) quad = {number, number, number, number};
    }
    return BitCast<Values>(quads);
  }

  template <class F, bool kTakesNumbers, int... kIndex>
  __device__ __forceinline__ void Apply(const ChainInstruction& step,
                                        std::integer_sequence<int, kIndex...> /*reads*/) {
    accumulator_ =
        ApplyToPacks<F>((kIndex == 0 ? accumulator_ : Read<kTakesNumbers>(step, kIndex))...);
  }

  // A binary search for the step's functor.
  template <int kBegin, int kEnd>
  __device__ __forceinline__ void Dispatch(const ChainInstruction& step) {
    if constexpr (kEnd - kBegin == 1) {
      using F = std::tuple_element_t<kBegin, functors::ChainFunctors>;
      if constexpr (kBegin < kShortFunctions) {
        if (step.takes_numbers) return Apply<F, true>(step, typename F::Reads{});
      }
      Apply<F, false>(step, typename F::Reads{});
    } else if (constexpr int kMiddle = (kBegin + kEnd) / 2; step.function < kMiddle) {
      Dispatch<kBegin, kMiddle>(step);
    } else {
      Dispatch<kMiddle, kEnd>(step);
    }
  }

  const ChainProgram& program_;
  Values accumulator_;
};

}  // namespace phi::inline v1::gpu
