// A chain of elementwise ops in one pass. A thread fetches all its inputs at once, and then
// interprets the chain.
#include "phi/kernels/common/elementwise/chain.h"

#include "phi/kernels/gpu/elementwise/byte_codec.cuh"
#include "phi/kernels/gpu/elementwise/chain_machine.cuh"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kHalves = HalfCodec<>::kWidth;

template <class Codec, bool kRegular>
__global__ void __launch_bounds__(kMapThreads) Chain(const __grid_constant__ ChainParams params) {
  constexpr int kWidth = Codec::kWidth;
  const std::uint32_t first = FirstIndex<kWidth, kRegular>(params);
  ChainMachine<kWidth> machine(params.program);
  AwaitPriorKernels();
  if (first >= params.count) return;
  typename Codec::Raw raw[kMaxChainInputs];
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.program.inputs) break;
    raw[i] = FetchArgument<Codec, kRegular>(params, i, first);
  }
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.program.inputs) break;
    machine.SetInput(i, DecodeArgument<Codec>(params.arguments[i], raw[i]));
  }
  Codec::Store(LocateResult<kWidth, kRegular>(params, first), machine.Run());
}

/// The regular kernel for 16-bit tensors. They leave half the time for an element, so a thread
/// decodes a step for several packs, and finds a dense operand's at fixed distances.
template <int kPacks, int kInputs>
__global__ void __launch_bounds__(kMapThreads / 2, kPacks > 2 ? 5 : 7)
    ChainOfHalves(const __grid_constant__ ChainParams params) {
  using Codec = HalfCodec<kPacks * kHalves>;
  using Operand = DeviceOperand<std::uint32_t>;
  using Raw = Pack<HalfCodec<>::Raw, kPacks>;
  constexpr int kPitch = kWarpSize * kHalves;
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t first = thread / kWarpSize * kPacks * kPitch + thread % kWarpSize * kHalves;
  const auto is_dense = [&](int input) {
    const Operand& operand = params.arguments[input];
    return operand.mode == Operand::kVector && operand.first_term == operand.end_term;
  };
  const auto start_of = [&](int input) {
    return static_cast<const std::uint16_t*>(params.arguments[input].data) + first;
  };
  const auto for_each_pack = [&](const auto& visit) {
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      if (first + k * kPitch < params.count) visit(k, k * kPitch);
    }
  };
  ChainMachine<kPacks * kHalves> machine(params.program);
  AwaitPriorKernels();
  Raw raw[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    if (i == params.program.inputs) break;
    raw[i] = {};
    if (is_dense(i)) {
      for_each_pack(
          [&](int k, int at) { raw[i][k] = LoadPack<HalfCodec<>::Raw>(start_of(i) + at); });
    } else {
      for_each_pack([&](int k, int at) {
        raw[i][k] = FetchArgument<HalfCodec<>, true>(params, i, first + at);
      });
    }
  }
  // So few threads are resident that their own loads would not keep memory busy.
  constexpr std::uint32_t kAhead = 1 << 20;
  if (const std::uint32_t size = blockDim.x * kPacks * kHalves;
      kPacks > 2 && threadIdx.x == 0 && first + kAhead + size <= params.count) {
#pragma unroll 1
    for (int i = 0; i < params.program.inputs; ++i) {
      if (is_dense(i)) PrefetchRunToL2(start_of(i) + kAhead, size * sizeof(std::uint16_t));
    }
  }
#pragma unroll
  for (int i = kInputs - 1; i >= 0; --i) {
    if (i == 0 || i < params.program.inputs)
      machine.SetInput(
          i, DecodeArgument<Codec>(params.arguments[i], BitCast<typename Codec::Raw>(raw[i])));
  }
  const auto results = BitCast<Raw>(Codec::Encode(machine.Run(), params.result.dtype));
  auto* const to = static_cast<std::uint16_t*>(params.result.data) + first;
  for_each_pack([&](int k, int at) { StorePack(to + at, results[k]); });
}

template <class Codec>
MapFunction<ChainParams>::Form FormOf(KernelFunction<ChainParams> kernel,
                                      const ChainProgram& program, int packs = 1) {
  return {kernel, packs, program.SharedBytesOfThread(packs * Codec::kWidth)};
}

template <class Codec>
MapFunction<ChainParams> FunctionOf(const ChainProgram& program) {
  return {Codec::kWidth, FormOf<Codec>(Chain<Codec, false>, program),
          FormOf<Codec>(Chain<Codec, true>, program)};
}

MapFunction<ChainParams> FunctionOfHalves(const ChainProgram& program, std::int64_t count) {
  using Codec = HalfCodec<>;
  constexpr int kFew = 3;
  // Long threads need their registers and slots to leave room for others, and work to fill a GPU.
  const bool is_long = std::max(program.inputs, program.slots) <= kFew && count >= 1 << 23;
  return {kHalves, FormOf<Codec>(Chain<Codec, false>, program),
          is_long ? FormOf<Codec>(ChainOfHalves<4, kFew>, program, 4)
                  : FormOf<Codec>(ChainOfHalves<2, kMaxChainInputs>, program, 2)};
}

MapFunction<ChainParams> FunctionFor(const IterationSpace& space, const ChainProgram& program) {
  const auto holds_bytes = [](const SpaceOperand& operand) { return SizeOf(operand.dtype) == 1; };
  if (std::ranges::any_of(space.operands, holds_bytes))
    return FunctionOf<ByteOrFloatCodec<FloatCodec>>(program);
  const auto holds_halves = [](const SpaceOperand& operand) { return IsHalf(operand.dtype); };
  if (!program.may_be_wide() || std::ranges::none_of(space.operands, holds_halves))
    return FunctionOf<FloatCodec>(program);
  return IsAllHalves(space) ? FunctionOfHalves(program, space.SizeOf(kFirstResult))
                            : FunctionOf<BasicFloatCodec<kHalves>>(program);
}

std::shared_ptr<const Kernel> MakeChain(const IterationSpace& space,
                                        const std::vector<ChainStep>& steps, Context& /*context*/) {
  int inputs = 0;
  while (inputs < kMaxChainInputs && space.operands[inputs].kind != SpaceOperand::Kind::kUnused)
    ++inputs;
  ChainParams params = {};
  params.program = {steps, inputs};
  return MakeMapKernel(space, FunctionFor(space, params.program), params);
}

}  // namespace

void RegisterChainKernels(Registry& registry) {
  AddChainCandidates(registry, Backend::kGpu, MakeChain);
}

}  // namespace phi::inline v1::gpu
