// The accumulator machine that interprets a chain of elementwise ops.
//
// A thread decodes each step once for its 4 or 8 elements. The running value stays in registers.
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

  __device__ __forceinline__ void SetInput(int index, const Values& values) {
    Keep(index, values);
    if (index == 0) accumulator_ = values;
  }

  __device__ __forceinline__ const Values& Run(const ChainProgram& program) {
#pragma unroll 1
    for (int index = 0; index < program.steps; ++index) {
      const ChainInstruction& step = program.instructions[index];
      Dispatch<0, std::tuple_size_v<functors::ChainFunctors>>(step);
      if (step.kept != ChainInstruction::kNotKept) Keep(step.kept, accumulator_);
    }
    return accumulator_;
  }

 private:
  static constexpr int kQuads = kWidth / 4;

  // Neighbouring threads have neighbouring quads, so no access has a bank conflict.
  __device__ static float4& Quad(int slot, int quad) {
    extern __shared__ float4 slots[];
    return slots[(slot * kQuads + quad) * blockDim.x + threadIdx.x];
  }

  __device__ void Keep(int slot, const Values& values) const {
    const auto quads = BitCast<Pack<float4, kQuads>>(values);
#pragma unroll
    for (int i = 0; i < kQuads; ++i) Quad(slot, i) = quads[i];
  }

  __device__ __forceinline__ Values Read(const ChainInstruction& step, int operand) const {
    const int source = step.sources[operand];
    if (source == ChainInstruction::kAccumulator) return accumulator_;
    Pack<float4, kQuads> quads;
    const float number = step.numbers[operand];
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      quads[i] = source >= 0 ? Quad(source, i) : make_float4(number, number, number, number);
    return BitCast<Values>(quads);
  }

  template <class F, int... kIndex>
  __device__ __forceinline__ void Apply(const ChainInstruction& step,
                                        std::integer_sequence<int, kIndex...> /*reads*/) {
    accumulator_ = ApplyToPacks<F>(Read(step, kIndex)...);
  }

  // A binary search for the step's functor.
  template <int kBegin, int kEnd>
  __device__ __forceinline__ void Dispatch(const ChainInstruction& step) {
    if constexpr (kEnd - kBegin == 1) {
      using F = std::tuple_element_t<kBegin, functors::ChainFunctors>;
      Apply<F>(step, typename F::Reads{});
    } else if (constexpr int kMiddle = (kBegin + kEnd) / 2; step.function < kMiddle) {
      Dispatch<kBegin, kMiddle>(step);
    } else {
      Dispatch<kMiddle, kEnd>(step);
    }
  }

  Values accumulator_;
};

}  // namespace phi::inline v1::gpu
