// Small depthwise filters on channels-last images, which pass through registers alone.
//
// Neighbouring threads take neighbouring channels, so every access is coalesced as it is. A thread
// keeps its channels' whole filter and goes down a strip of a few columns. Each row that it loads
// is widened once, and added to all the rows of results whose windows hold it.
// A strided input gradient goes down the smaller image, each of whose pixels is a cell of results.
#pragma once

#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/conv/launched_kernel.h"

namespace phi::inline v1::gpu {

/// What a kernel is compiled for.
struct DepthwiseNhwcShape {
  /// Along both axes.
  int taps;
  int stride;
  /// Of one thread.
  int channels;
  int columns;

  /// The rows of results that one row of the source is part of.
  constexpr int open_rows() const { return (taps + stride - 1) / stride; }
  constexpr int source_columns() const { return (columns - 1) * stride + taps; }
};

inline constexpr std::array<DepthwiseNhwcShape, 10> kDepthwiseNhwcShapes = {{{3, 1, 2, 7},
                                                                             {3, 1, 4, 4},
                                                                             {3, 2, 2, 4},
                                                                             {5, 1, 1, 7},
                                                                             {5, 1, 2, 7},
                                                                             {5, 2, 2, 4},
                                                                             {7, 1, 1, 7},
                                                                             {1, 1, 4, 7},
                                                                             {1, 2, 4, 4},
                                                                             {7, 2, 1, 4}}};

struct DepthwiseNhwcParams {
  static constexpr int kThreads = 128;

  struct Image {
    void* data;
    int item_stride;
    std::int64_t row_bytes;
    std::int64_t pixel_bytes;
    int height;
    int width;
  };

  void Bind(const ConvImages& images) {
    source.data = const_cast<void*>(images.source);
    tiled.data = const_cast<void*>(images.tiled);
  }

  Image source;
  Image tiled;
  /// Its data is the epilogue's.
  Image residual;
  int top_padding;
  int left_padding;

  /// A task is a thread's channels of one segment of one strip of one batch item.
  int tasks;
  Divisor vectors;
  Divisor strips;
  Divisor segments;
  int segment_rows;
  int first_row;
  int first_column;

  /// For a filter gradient, a block keeps one job's vectors of channels, and its workers share out
  /// the rest.
  Divisor jobs;
  Divisor job_vectors;
  int workers;

  /// [channel, row, column], and the offset of the tap that reads the first position.
  std::array<int, 3> filter_strides;
  int first_tap;
  bool is_filter_packed;
  /// The filter's elements.
  Divisor weights;

  Epilogue epilogue;
  const void* filter;
  /// A filter gradient's parts: [block of a job][channel][tap].
  void* workspace;
};

/// `shape` is a place in kDepthwiseNhwcShapes.
KernelFunction<DepthwiseNhwcParams> DepthwiseNhwcFunction(DType dtype, std::size_t shape);
/// The input gradient of a shape whose stride is not 1.
KernelFunction<DepthwiseNhwcParams> DepthwiseNhwcPhasedFunction(DType dtype, std::size_t shape);
/// It takes a float of shared memory for each of a thread's sums, rounded up to an odd number.
KernelFunction<DepthwiseNhwcParams> DepthwiseNhwcFilterGradFunction(DType dtype, std::size_t shape);

}  // namespace phi::inline v1::gpu
