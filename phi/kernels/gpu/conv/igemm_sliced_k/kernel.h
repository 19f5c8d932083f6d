// An implicit GEMM for layers that take microseconds, as at batch 1, where latency is all.
//
// Warps load their mma.sync fragments straight from global memory, so there is no pipeline to fill.
// They share a tile's sum (sliced-K), as do the blocks of a cluster, so few tiles still busy the
// GPU. Addresses are worked out, and the filter is fetched to L2, while the kernel before still
// runs.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu::sliced_k {

inline constexpr int kWarps = 8;
inline constexpr int kResidentBlocks = 2;
inline constexpr int kSharedBytes = 66 << 10;
/// A warp sums a square of so many pixels and channels.
inline constexpr int kSquare = 32;
/// A thread loads and stores runs of neighbouring channels.
inline constexpr int kRun = 8;
/// A step multiplies so many runs of each window.
inline constexpr int kStepRuns = 4;
/// A strip is a run for each thread of a warp: 8 pixels by a square's channels.
inline constexpr int kSquareStrips = 4;
/// Of a tile that a cluster shares.
inline constexpr int kMaxSharedSquares = 4;
/// Over all axes together, since each has a bit.
inline constexpr int kMaxAxisTaps = 32;

/// The result's `position` has a `tap` at position * stride + tap * dilation + origin.
struct Axis {
  Divisor positions;
  Divisor taps;
  int stride;
  int dilation;
  int origin;
  /// Of the source.
  int size;
  int source_stride;
  int filter_stride;
  int first_bit;
};

/// `outer` is the stride of a batch item, or in the filter that of a result's channel.
struct Operand {
  void* data;
  int outer;
  int group;
  int channel;
  /// Of the result and the residual, whose pixels are evenly spaced.
  int pixel;
  /// Each run is one aligned vector.
  bool has_vecs;
};

/// The grid is [channel tile and rank in cluster][pixel tile][group].
struct Params {
  std::array<Axis, kConvAxes> axes;
  Operand source;
  Operand filter;
  Operand result;
  Operand residual;
  Epilogue epilogue;

  /// Of the result, in all batch items and in one group.
  int pixels;
  int channels;
  Divisor item_pixels;
  int source_channels;
  Divisor tap_runs;
  int window_runs;

  int tile_pixels;
  int tile_channels;
  /// A warp's index has the digits [slice][square down][square across].
  int across_log2;
  int squares_log2;
  int slices;
  int slice_runs;
  int cluster_log2;
};

KernelFunction<Params> FunctionOf(DType dtype, bool source_has_vecs, bool filter_has_vecs);

}  // namespace phi::inline v1::gpu::sliced_k
