// Large depthwise filters on tensor cores.
//
// One row of a filter, slid along a row of the image, is a product with a banded matrix. So sixteen
// rows of one channel, times that matrix, give one filter row's part of sixteen rows of the result.
// That needs vectors of 8 pixels and not of 8 channels, so the shared tiles here lie over a view of
// each image in which channel and width have traded places. In one dimension, batch items are the
// rows.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

struct ToeplitzParams : SharedTiles {
  static constexpr int kThreads = 256;
  /// The side of a square of results, and of a block of the banded matrix.
  static constexpr int kSide = 16;
  /// The most blocks that the band may cross.
  static constexpr int kMaxBlocks = 3;

  /// [batch, 1, rows, columns]. A thread block keeps its channels for all of its boxes.
  BoxDivisor boxes;
  Divisor jobs;
  Divisor job_channels;
  /// Squares down a box.
  Divisor squares;
  int channels;
  int source_width;
  int result_width;
  /// A patch starts this far left of its box, on a whole vector, and its first tap `lead` after
  /// that.
  int margin;
  int lead;

  Divisor taps_high;
  /// One more than the filter is wide, for the pair that starts before it, and one for a zero.
  Divisor row_words;
  /// [channel, row, column], and the offset of the tap that reads the first position.
  std::array<int, 3> filter_strides;
  int first_tap;

  Epilogue epilogue;
  const void* filter;
  void* workspace;
};

/// A box is `squares` wide: 1, 2 or 4.
KernelFunction<ToeplitzParams> ToeplitzFunction(DType dtype, int squares, int blocks);

}  // namespace phi::inline v1::gpu
