// Lays a filter out as the swizzled stages that the Hopper implicit GEMM copies in one piece each.
#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/conv/igemm_sm90/tile.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = Sm90Params;

// Two neighbouring threads fill a sector. Beyond that they follow the filter's order.
template <class Bits>
__global__ void PackSm90Weights(const __grid_constant__ Params params) {
  constexpr int kChannels = kVecBytes / sizeof(Bits);
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  int rest = thread / 2;
  const int pair = params.chunk_pairs.Split(rest);
  const auto digit = [&](int which) {
    int above = params.digits[which].below.Divide(pair);
    return params.digits[which].size.Split(above);
  };
  const int vec = digit(0) * 2 + thread % 2;
  const int step = digit(1);
  const int row = digit(2);
  const int chunk = rest % params.chunks;
  const int block_index = rest / params.chunks;
  int phase = 0;
  while (step >= params.phases[phase].first_step + params.phases[phase].steps) ++phase;
  const int first_step = params.phases[phase].first_step;
  const int stage = (block_index * params.step_count + first_step) * params.chunks +
                    chunk * params.phases[phase].steps + step - first_step;

  const Sm90Block block(params, block_index);
  const int channel = ChannelOfRow(params, row);
  const int x_tap = params.steps[step].x_tap + (row / 8 & ((1 << params.fold_log2) - 1));
  int group = block.first_result + channel;
  const int result = params.group_results.Split(group);
  // Within the row's group.
  const int first_source = block.first_source +
                           (chunk * Params::kLineBytes + vec * kVecBytes) / int{sizeof(Bits)} -
                           group * params.group_sources.value;
  AwaitPriorKernels();
  if (thread >= params.packed_vecs) return;
  Pack<Bits, kChannels> weights = {};
  if (channel < block.results && x_tap < params.x_taps) {
    const Bits* from = static_cast<const Bits*>(params.filter) +
                       group * params.filter_group_stride + result * params.filter_result_stride +
                       params.steps[step].filter_offset + x_tap * params.filter_x_stride;
#pragma unroll
    for (int c = 0; c < kChannels; ++c) {
      if (static_cast<unsigned>(first_source + c) < params.group_sources.value)
        weights[c] = from[(first_source + c) * params.filter_source_stride];
    }
  }
  if constexpr (sizeof(Bits) == sizeof(float)) {
#pragma unroll
    for (Bits& weight : weights.elements) weight = NearestTf32(__uint_as_float(weight));
  }
  StorePack(static_cast<std::byte*>(params.workspace) + stage * params.weight_bytes() +
                Swizzled(row, vec),
            weights);
}

}  // namespace

KernelFunction<Params> PackSm90WeightsFunction(DType dtype) {
  return IsHalf(dtype) ? PackSm90Weights<std::uint16_t> : PackSm90Weights<std::uint32_t>;
}

}  // namespace phi::inline v1::gpu
