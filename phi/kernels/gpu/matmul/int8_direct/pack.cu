// The weights as int8, in the order of the fragments. A block takes one fragment's 8 columns.
#include "phi/kernels/gpu/matmul/int8_direct/kernel.h"
#include "phi/kernels/gpu/matmul/int8_epilogue.cuh"

namespace phi::inline v1::gpu::int8_direct {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads) PackWeights(const __grid_constant__ PackParams params) {
  __shared__ int sums[8];
  const Contraction& problem = params.problem;
  const Packing& packing = params.packing;
  const int fragment = blockIdx.x % 4;
  const int square = blockIdx.x / 4;
  const int lane = threadIdx.x % kWarpSize;
  // This order leaves each thread of the product with the sums of eight neighbouring columns.
  const int place = lane / 8 * 8 + fragment * 2 + lane / 4 % 2;
  const int column = square % packing.squares * kSquareColumns + place;
  int group = column;
  const int own_column = params.group_columns.Split(group);
  const auto* const b =
      static_cast<const std::int8_t*>(params.b) +
      (square / packing.squares * packing.groups + group) * problem.batch[0].step.b +
      own_column * problem.columns.step.b;
  auto* const packed = static_cast<std::byte*>(params.packed);
  if (threadIdx.x < 8) sums[threadIdx.x] = 0;
  __syncthreads();
  AwaitPriorKernels();

  int sum = 0;
  for (int step = threadIdx.x / kWarpSize; step < packing.steps; step += kThreads / kWarpSize) {
    Pack<Pack<std::int8_t, 4>, 4> weights = {};
    Pack<Pack<std::int8_t, 4>, 4> ones = {};
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const bool is_vec = packing.piece_terms == kVecBytes;
      const int index = (is_vec ? step : step * 4 + word) * 4 + lane % 4;
      const Packing::Piece piece = packing.PieceAt(index);
      const std::int8_t* const tap =
          b + piece.tap_x * problem.terms[1].step.b + piece.tap_y * problem.terms[2].step.b;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        int owner = piece.channel + (is_vec ? 4 * word : 0) + i;
        const int channel = params.group_channels.Split(owner);
        if (index >= packing.pieces || column >= packing.ColumnsOf(square / packing.squares) ||
            owner != group)
          continue;
        weights[word][i] = tap[channel * problem.terms[0].step.b] ^
                           static_cast<std::int8_t>(SignedBytes::FlipOf(problem.b_format));
        ones[word][i] = 1;
        sum += weights[word][i];
      }
    }
    std::byte* const to = packed + (std::int64_t{square} * packing.steps + step) * kStepBytes +
                          (fragment * kWarpSize + lane) * kVecBytes;
    StorePack(to, weights);
    if (problem.b_format.is_shifted()) StorePack(to + packing.ones_offset(), ones);
  }
  atomicAdd(sums + lane / 4, sum);
  __syncthreads();
  if (threadIdx.x < kWarpSize && lane % 4 == 0)
    reinterpret_cast<int*>(packed + packing.weight_bytes())[square * kSquareColumns + place] =
        sums[lane / 4];
}

}  // namespace

Launch<PackParams> PackingLaunch(const Packing& packing) {
  return {PackWeights, Grid(std::int64_t{4} * packing.items * packing.squares), kThreads};
}

}  // namespace phi::inline v1::gpu::int8_direct
