// A chain of elementwise ops in one pass. A thread fetches all its inputs at once, and then
// interprets the chain.
#include "phi/kernels/common/elementwise/chain.h"

#include "phi/kernels/gpu/elementwise/byte_codec.cuh"
#include "phi/kernels/gpu/elementwise/chain_machine.cuh"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class Codec, bool kRegular, int kPacks>
__global__ void __launch_bounds__(kMapThreads) Chain(const __grid_constant__ ChainParams params) {
  constexpr int kWidth = Codec::kWidth;
  using Packs = Pack<Pack<float, kWidth>, kPacks>;
  std::uint32_t firsts[kPacks];
#pragma unroll
  for (int k = 0; k < kPacks; ++k) {
    // A pack past the end repeats the first.
    firsts[k] = ((blockIdx.x * kPacks + k) * blockDim.x + threadIdx.x) * kWidth;
    if (firsts[k] >= params.count) firsts[k] = firsts[0];
  }
  AwaitPriorKernels();
  if (firsts[0] >= params.count) return;
  typename Codec::Raw raw[kMaxChainInputs][kPacks];
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.program.inputs) break;
#pragma unroll
    for (int k = 0; k < kPacks; ++k)
      raw[i][k] = FetchArgument<Codec, kRegular>(params, i, firsts[k]);
  }
  ChainMachine<kWidth * kPacks> machine(params.program);
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.program.inputs) break;
    Packs values;
#pragma unroll
    for (int k = 0; k < kPacks; ++k)
      values[k] = DecodeArgument<Codec>(params.arguments[i], raw[i][k]);
    machine.SetInput(i, BitCast<Pack<float, kWidth * kPacks>>(values));
  }
  const auto results = BitCast<Packs>(machine.Run());
#pragma unroll
  for (int k = 0; k < kPacks; ++k)
    Codec::Store(LocateResult<kWidth, kRegular>(params, firsts[k]), results[k]);
}

template <class Codec>
std::shared_ptr<const Kernel> MakeChainWith(const IterationSpace& space,
                                            const ChainParams& params) {
  // 16-bit data leaves half the time for an element, so a step is decoded for two packs.
  constexpr int kPacks = std::same_as<Codec, HalfCodec<>> ? 2 : 1;
  return MakeMapKernel(
      space,
      MapFunction<ChainParams>{Chain<Codec, false, 1>, Chain<Codec, true, kPacks>, Codec::kWidth,
                               params.program.SharedBytesOfThread(Codec::kWidth), kPacks},
      params);
}

std::shared_ptr<const Kernel> MakeChain(const IterationSpace& space,
                                        const std::vector<ChainStep>& steps, Context& /*context*/) {
  int inputs = 0;
  while (inputs < kMaxChainInputs && space.operands[inputs].kind != SpaceOperand::Kind::kUnused)
    ++inputs;
  ChainParams params = {};
  params.program = {steps, inputs};
  const auto holds_bytes = [](const SpaceOperand& operand) { return SizeOf(operand.dtype) == 1; };
  if (std::ranges::any_of(space.operands, holds_bytes))
    return MakeChainWith<ByteOrFloatCodec<FloatCodec>>(space, params);
  return IsAllHalves(space) && params.program.may_be_wide()
             ? MakeChainWith<HalfCodec<>>(space, params)
             : MakeChainWith<FloatCodec>(space, params);
}

}  // namespace

void RegisterChainKernels(Registry& registry) {
  AddChainCandidates(registry, Backend::kGpu, MakeChain);
}

}  // namespace phi::inline v1::gpu
