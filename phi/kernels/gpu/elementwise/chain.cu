// A chain of elementwise ops, interpreted by an accumulator machine.
//
// A thread fetches all its inputs at once, and then decodes each step once for its 4 or 8 elements.
// The running value stays in registers. The others lie in the thread's own slots of shared memory,
// since registers cannot be indexed at run time. Every branch is uniform.
#include "phi/kernels/common/elementwise/activation_functors.h"
#include "phi/kernels/common/elementwise/arithmetic_functors.h"
#include "phi/kernels/common/elementwise/chain.h"
#include "phi/kernels/common/elementwise/math_functors.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/gpu/elementwise/byte_codec.cuh"
#include "phi/kernels/gpu/elementwise/chain.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

using namespace functors;

// In the order of kChainFunctions.
using Functors =
    std::tuple<Add, Subtract, Multiply, Divide, Maximum, Minimum, ScaleThenShift, Clip, Abs, Square,
               functors::Reciprocal, Sqrt, Rsqrt, Exp, Log, Erf, RoundToward<-1>, Relu, Relu6,
               LeakyRelu, Sigmoid, Tanh, Silu, Gelu, Hardswish, Hardsigmoid, Softplus, Mish, Elu,
               DequantizeAffine, QuantizeAffine>;
static_assert(std::tuple_size_v<Functors> == kChainFunctions.size());

// Beyond this, wide slots would leave too few threads resident to keep memory busy.
constexpr int kMaxWideSlots = 8;

template <int kWidth>
class Machine {
 public:
  using Values = Pack<float, kWidth>;

  __device__ void Keep(int slot, const Values& values) const {
    const auto quads = BitCast<Pack<float4, kQuads>>(values);
#pragma unroll
    for (int i = 0; i < kQuads; ++i) Quad(slot, i) = quads[i];
  }

  __device__ void Execute(const ChainInstruction& step) {
    Dispatch<0, std::tuple_size_v<Functors>>(step);
    if (step.kept != ChainInstruction::kNotKept) Keep(step.kept, accumulator);
  }

  Values accumulator;

 private:
  static constexpr int kQuads = kWidth / 4;

  // Neighbouring threads have neighbouring quads, so no access has a bank conflict.
  __device__ static float4& Quad(int slot, int quad) {
    extern __shared__ float4 slots[];
    return slots[(slot * kQuads + quad) * blockDim.x + threadIdx.x];
  }

  __device__ __forceinline__ Values Read(const ChainInstruction& step, int operand) const {
    const int source = step.sources[operand];
    if (source == ChainInstruction::kAccumulator) return accumulator;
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
    accumulator = ApplyToPacks<F>(Read(step, kIndex)...);
  }

  // A binary search for the step's functor.
  template <int kBegin, int kEnd>
  __device__ __forceinline__ void Dispatch(const ChainInstruction& step) {
    if constexpr (kEnd - kBegin == 1) {
      using F = std::tuple_element_t<kBegin, Functors>;
      Apply<F>(step, typename F::Reads{});
    } else if (constexpr int kMiddle = (kBegin + kEnd) / 2; step.function < kMiddle) {
      Dispatch<kBegin, kMiddle>(step);
    } else {
      Dispatch<kMiddle, kEnd>(step);
    }
  }
};

template <class Codec, bool kRegular>
__global__ void __launch_bounds__(kMapThreads) Chain(const __grid_constant__ ChainParams params) {
  constexpr int kWidth = Codec::kWidth;
  const std::uint32_t first = (blockIdx.x * blockDim.x + threadIdx.x) * kWidth;
  AwaitPriorKernels();
  if (first >= params.count) return;
  typename Codec::Raw raw[kMaxChainInputs];
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.inputs) break;
    raw[i] = FetchArgument<Codec, kRegular>(params, i, first);
  }
  Machine<kWidth> machine;
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.inputs) break;
    const auto values = DecodeArgument<Codec>(params.arguments[i], raw[i]);
    machine.Keep(i, values);
    if (i == 0) machine.accumulator = values;
  }
#pragma unroll 1
  for (int step = 0; step < params.steps; ++step) machine.Execute(params.program[step]);
  Codec::Store(LocateResult<kWidth, kRegular>(params, first), machine.accumulator);
}

template <class Codec>
MapFunction<ChainParams> ChainFunctionOf(int slots) {
  return {Chain<Codec, false>, Chain<Codec, true>, Codec::kWidth,
          slots * Codec::kWidth * static_cast<int>(sizeof(float))};
}

// Returns the number of slots.
int Assemble(const std::vector<ChainStep>& steps, ChainParams& params) {
  using Kind = ChainOperand::Kind;
  int slots = params.inputs;
  for (const ChainStep& step : steps) {
    const int index = params.steps++;
    ChainInstruction& instruction = params.program[index];
    instruction.function = step.function;
    instruction.kept = ChainInstruction::kNotKept;
    for (int i = 0; i < kMaxChainArity; ++i) {
      const ChainOperand& operand = step.operands[i];
      std::int8_t& source = instruction.sources[i];
      if (operand.kind == Kind::kInput) {
        source = index == 0 && operand.index == 0 ? ChainInstruction::kAccumulator : operand.index;
      } else if (operand.kind != Kind::kStep) {
        source = ChainInstruction::kNumber;
        instruction.numbers[i] = operand.number;
      } else if (operand.index == index - 1) {
        source = ChainInstruction::kAccumulator;
      } else {
        std::int8_t& kept = params.program[operand.index].kept;
        if (kept == ChainInstruction::kNotKept) kept = slots++;
        source = kept;
      }
    }
  }
  return slots;
}

std::shared_ptr<const Kernel> MakeChain(const IterationSpace& space,
                                        const std::vector<ChainStep>& steps, Context& /*context*/) {
  ChainParams params = {};
  while (params.inputs < kMaxChainInputs &&
         space.operands[params.inputs].kind != SpaceOperand::Kind::kUnused)
    ++params.inputs;
  const int slots = Assemble(steps, params);
  const auto holds_bytes = [](const SpaceOperand& operand) { return SizeOf(operand.dtype) == 1; };
  if (std::ranges::any_of(space.operands, holds_bytes))
    return MakeMapKernel(space, ChainFunctionOf<ByteOrFloatCodec<FloatCodec>>(slots), params);
  const bool is_wide = IsAllHalves(space) && slots <= kMaxWideSlots;
  return MakeMapKernel(
      space, is_wide ? ChainFunctionOf<HalfCodec<>>(slots) : ChainFunctionOf<FloatCodec>(slots),
      params);
}

}  // namespace

void RegisterChainKernels(Registry& registry) {
  AddChainCandidates(registry, Backend::kGpu, MakeChain);
}

}  // namespace phi::inline v1::gpu
