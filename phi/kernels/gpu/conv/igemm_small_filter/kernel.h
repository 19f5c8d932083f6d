// Convolutions on tensor cores, with the windows read where they lie in a patch.
//
// The product is [cell, window vector] by [window vector, column]. A window is the box of source
// positions that any phase reads, and a column is one result channel of one phase. Weights that
// this adds are zero. A block keeps one job's weights in shared memory for all of its boxes, and
// its teams of warps take turns at waiting for memory. A warp takes some cells, and a slice of the
// columns. For narrow groups, each slice reads its own channels of the patch.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

/// What a warp sums, in tensor-core tiles of 16 rows by 8 columns.
struct WarpTile {
  int rows;
  int columns;
  /// Four warps share a slice, so that on Hopper they can multiply as a warpgroup.
  bool in_warpgroups = false;

  friend bool operator==(WarpTile, WarpTile) = default;
};

inline constexpr std::array<WarpTile, 7> kForwardTiles = {
    {{2, 8}, {4, 4}, {8, 2}, {4, 2}, {2, 1}, {2, 8, true}, {2, 4, true}}};
/// A filter gradient's rows are window vectors, and it sums over cells.
inline constexpr std::array<WarpTile, 3> kFilterGradTiles = {{{2, 8}, {4, 4}, {9, 2}}};

struct SmallFilterParams : SharedTiles {
  static constexpr int kThreads = 512;
  static constexpr int kVecChannels = 8;

  /// From a window position to the filter's tap: (position * scale + phase + shift) / dilation.
  struct Axis {
    int scale;
    int shift;
    Divisor dilation;
    int taps;
    int filter_stride;
  };

  BoxDivisor boxes;
  BoxDivisor cells;
  /// In positions, from cell to cell.
  IntDims cell_strides;
  BoxDivisor phases;
  Divisor phase_count;
  /// [1, depth, height, width], and the positions from one to the next.
  BoxDivisor window;
  IntDims window_steps;
  /// The vectors that a slice reads at one position, and in all.
  Divisor slice_vecs;
  int window_vecs;
  std::array<Axis, kConvAxes> axes;

  /// A bundle is a set of groups. Each of its jobs computes a block of its result channels.
  Divisor jobs;
  Divisor blocks;
  int bundle_sources;
  int bundle_results;
  int block_results;
  Divisor slices;
  /// In vectors of the patch; 0 if all slices read the same.
  int slice_source_step;
  /// In half vectors of the tile.
  int slice_columns;
  Divisor group_sources;
  Divisor group_results;
  int sources;
  int results;
  int filter_group_stride;
  int filter_source_stride;
  int filter_result_stride;

  WarpTile warp_tile;
  int team_threads;
  bool prefetches;
  /// Offsets in shared memory.
  int cell_table;
  int window_table;
  int column_table;
  int team_memory;
  int team_bytes;

  /// For a filter gradient: a task is a slice of some window vectors, and a job may need several
  /// blocks.
  int tasks;
  Divisor block_tasks;
  Divisor task_blocks;
  int filter_elements;

  Epilogue epilogue;
  const void* filter;
  /// The packed weights, or a filter gradient's parts.
  void* workspace;

  /// Each step takes two window vectors.
  PHI_INLINE int steps() const { return (window_vecs + 1) / 2; }
  PHI_INLINE int slice_weight_bytes() const { return steps() * warp_tile.columns * 16 * kVecBytes; }
};

KernelFunction<SmallFilterParams> PackWeightsFunction();
KernelFunction<SmallFilterParams> SmallFilterFunction(DType dtype, WarpTile tile);
KernelFunction<SmallFilterParams> SmallFilterFilterGradFunction(DType dtype, WarpTile tile);

}  // namespace phi::inline v1::gpu
