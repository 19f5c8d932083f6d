// The indexing that the small-filter kernels share.
#pragma once

#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/conv/igemm_small_filter/kernel.h"
#include "phi/kernels/gpu/window/shared_tile.cuh"

namespace phi::inline v1::gpu {

/// The channels of one job.
struct SmallFilterJob {
  __device__ SmallFilterJob(const SmallFilterParams& params, int index) {
    const int block = params.blocks.Split(index);
    first_source = index * params.bundle_sources;
    sources = min(params.bundle_sources, params.sources - first_source);
    first_result = index * params.bundle_results + block * params.block_results;
    results = min(min(params.block_results, params.bundle_results - block * params.block_results),
                  params.results - first_result);
  }

  int first_source;
  int sources;
  int first_result;
  int results;
};

/// A position, and a channel within a job's.
struct Spot {
  IntDims at;
  int channel;
};

/// Element `element` of a slice's window, in the patch.
__device__ __forceinline__ Spot WindowSpot(const SmallFilterParams& params, int slice,
                                           int element) {
  constexpr int kChannels = SmallFilterParams::kVecChannels;
  int index = element / kChannels;
  const int vec = params.slice_vecs.Split(index) + slice * params.slice_source_step;
  Spot spot{params.window.Split(index), vec * kChannels + element % kChannels};
#pragma unroll
  for (int dim = 1; dim < kBoxDims; ++dim) spot.at[dim] *= params.window_steps[dim];
  if (params.patch.pitches[3] < kVecBytes) {
    spot.at[3] += spot.channel / (kChannels / 2);
    spot.channel %= kChannels / 2;
  }
  return spot;
}

/// A column of a slice, as a phase and a result channel. The channel is INT32_MAX past the slice's
/// end.
__device__ __forceinline__ Spot ColumnSpot(const SmallFilterParams& params, int slice, int column) {
  constexpr int kHalf = SmallFilterParams::kVecChannels / 2;
  if (column >= params.slice_columns * kHalf) return {{}, INT32_MAX};
  column += slice * params.slice_columns * kHalf;
  const int log2 = params.tile.pitches[3] < kVecBytes ? 2 : 3;
  int vec = column >> log2;
  const int phase = params.phase_count.Split(vec);
  return {params.phases.Split(phase), (vec << log2) + (column & ((1 << log2) - 1))};
}

/// Finds the filter's element that a window element meets a column with. Returns false if it is an
/// added zero.
__device__ __forceinline__ bool FindWeight(const SmallFilterParams& params,
                                           const SmallFilterJob& job, int slice, int element,
                                           int column, int& offset) {
  const Spot window = WindowSpot(params, slice, element);
  const Spot phase = ColumnSpot(params, slice, column);
  if (element / SmallFilterParams::kVecChannels >= params.window_vecs ||
      window.channel >= job.sources || phase.channel >= job.results)
    return false;
  int source_group = job.first_source + window.channel;
  int result_group = job.first_result + phase.channel;
  offset = params.group_sources.Split(source_group) * params.filter_source_stride +
           params.group_results.Split(result_group) * params.filter_result_stride;
  offset += result_group * params.filter_group_stride;
  bool exists = source_group == result_group;
#pragma unroll
  for (int dim = 1; dim < kBoxDims; ++dim) {
    const SmallFilterParams::Axis& axis = params.axes[dim - 1];
    int tap = window.at[dim] * axis.scale + phase.at[dim] + axis.shift;
    exists = exists && tap >= 0 && axis.dilation.Split(tap) == 0 && tap < axis.taps;
    offset += exists ? tap * axis.filter_stride : 0;
  }
  return exists;
}

/// In bytes. The vector that pads a window reads the first one again.
__device__ __forceinline__ int WindowOffset(const SmallFilterParams& params, int vec) {
  const Spot spot =
      WindowSpot(params, 0, vec < params.window_vecs ? vec * SmallFilterParams::kVecChannels : 0);
  return params.patch.Offset(spot.at, spot.channel / SmallFilterParams::kVecChannels);
}

/// Where each of `count` cells lies in the patch and in the tile. Those past the box have no place
/// in the tile.
__device__ __forceinline__ void FillCellTable(const SmallFilterParams& params, int2* table,
                                              int count) {
  for (int cell = threadIdx.x; cell < count; cell += SmallFilterParams::kThreads) {
    IntDims source = params.cells.Split(min(cell, params.cells.count - 1));
    IntDims result = source;
#pragma unroll
    for (int dim = 1; dim < kBoxDims; ++dim) {
      source[dim] *= params.cell_strides[dim];
      result[dim] *= params.phases.inner[dim - 1].value;
    }
    table[cell] = {params.patch.Offset(source, 0),
                   cell < params.cells.count ? params.tile.Offset(result, 0) : -1};
  }
}

struct SmallFilterTeam : ThreadGroup {
  __device__ explicit SmallFilterTeam(const SmallFilterParams& params) {
    size = params.team_threads;
    rank = threadIdx.x & (size - 1);
    index = threadIdx.x >> (__ffs(size) - 1);
    count = SmallFilterParams::kThreads >> (__ffs(size) - 1);
  }

  __device__ void Sync() const {
    asm volatile("bar.sync %0, %1;" ::"r"(index + 1), "r"(size) : "memory");
  }

  int index;
  int count;
};

/// `make` with the element type of a 16-bit dtype and the place of `tile` in `kTiles`.
template <const auto& kTiles, std::size_t kIndex = 0, class Make>
KernelFunction<SmallFilterParams> FunctionForTile(DType dtype, WarpTile tile, const Make& make) {
  if constexpr (kIndex + 1 < kTiles.size()) {
    if (tile != kTiles[kIndex]) return FunctionForTile<kTiles, kIndex + 1>(dtype, tile, make);
  }
  const std::integral_constant<std::size_t, kIndex> index;
  return dtype == DType::kFloat16 ? make(Float16{}, index) : make(BFloat16{}, index);
}

}  // namespace phi::inline v1::gpu
