// Depthwise convolutions, on shared tiles.
//
// A thread takes four channels and a run of cells along a row. Taps that lie one cell apart form a
// tap row, over which the run's inputs slide: each is loaded and widened once for all of those
// taps.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

struct DepthwiseParams : SharedTiles {
  static constexpr int kQuad = 4;
  static constexpr int kMaxThreads = 256;
  static constexpr int kMaxRowTaps = 8;
  static constexpr int kMaxRows = 256;
  static constexpr int kMaxPhases = 64;

  struct TapRow {
    /// In the patch, in vectors.
    std::int16_t offset;
    /// Row-major in the filter.
    std::int16_t first_tap;
    std::int16_t taps;
  };

  BoxDivisor boxes;
  /// The channels are cut into jobs of `quads` times kQuad.
  Divisor jobs;
  Divisor quads;
  int channels;
  /// A box's runs, as [batch, depth, run, row]: neighbouring threads take neighbouring rows.
  BoxDivisor runs;
  Divisor run_count;
  BoxDivisor phases;
  /// In bytes, from cell to cell.
  IntDims patch_steps;
  IntDims tile_steps;

  /// [1, depth, height, width].
  BoxDivisor taps;
  Divisor tap_count;
  IntDims filter_strides;
  /// From one tap of a row to the next.
  int tap_step;
  int longest_row;
  Divisor row_count;
  /// Where each phase's rows start.
  std::array<std::int16_t, kMaxPhases + 1> phase_rows;
  std::array<TapRow, kMaxRows> rows;

  Epilogue epilogue;
  const void* filter;
  /// A filter gradient's parts: [block of a job][channel][tap].
  void* workspace;
};

/// `run` is 7 or 8, one of which divides most image sizes; or 2, except for a filter gradient.
KernelFunction<DepthwiseParams> DepthwiseFunction(DType dtype, int run, bool filter_grad);

}  // namespace phi::inline v1::gpu
