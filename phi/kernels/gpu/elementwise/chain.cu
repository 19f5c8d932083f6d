// A chain of elementwise ops in one pass. A thread fetches all its inputs at once, and then
// interprets the chain.
#include "phi/kernels/common/elementwise/chain.h"

#include "phi/kernels/gpu/elementwise/byte_codec.cuh"
#include "phi/kernels/gpu/elementwise/chain_machine.cuh"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class Codec, bool kRegular>
__global__ void __launch_bounds__(kMapThreads) Chain(const __grid_constant__ ChainParams params) {
  constexpr int kWidth = Codec::kWidth;
  const std::uint32_t first = (blockIdx.x * blockDim.x + threadIdx.x) * kWidth;
  AwaitPriorKernels();
  if (first >= params.count) return;
  typename Codec::Raw raw[kMaxChainInputs];
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.program.inputs) break;
    raw[i] = FetchArgument<Codec, kRegular>(params, i, first);
  }
  ChainMachine<kWidth> machine;
#pragma unroll
  for (int i = 0; i < kMaxChainInputs; ++i) {
    if (i == params.program.inputs) break;
    machine.SetInput(i, DecodeArgument<Codec>(params.arguments[i], raw[i]));
  }
  Codec::Store(LocateResult<kWidth, kRegular>(params, first), machine.Run(params.program));
}

template <class Codec>
std::shared_ptr<const Kernel> MakeChainWith(const IterationSpace& space,
                                            const ChainParams& params) {
  return MakeMapKernel(
      space,
      MapFunction<ChainParams>{Chain<Codec, false>, Chain<Codec, true>, Codec::kWidth,
                               params.program.SharedBytesOfThread(Codec::kWidth)},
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
