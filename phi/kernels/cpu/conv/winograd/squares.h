// The squares of 4 by 4 results that Winograd cuts a box into.
//
// With a dilation, a cell holds as many interleaved squares as the dilation leaves gaps.
#pragma once

#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/cpu/conv/winograd/transforms.h"

namespace phi::inline v1::cpu::winograd {

/// Floats from one point to the next. An odd number of cache lines spreads a square over the
/// cache's sets.
constexpr std::int64_t Spread(std::int64_t size) { return (CeilDiv(size, 16) | 1) * 16; }

/// Of one square and one vector of channels.
inline constexpr double kTransformCycles = 110;

class Squares {
 public:
  /// Widens the cells of `tiling`, which must outlive it.
  Squares(const ConvShape& shape, Tiling& tiling)
      : tiling_(tiling), row_gap_(shape.axes[1].dilation), column_gap_(shape.axes[2].dilation) {
    tiling.WidenCells(1, kOutputs * row_gap_);
    tiling.WidenCells(2, kOutputs * column_gap_);
    tiling.KeepDense();
  }

  std::int64_t in_box() const { return Volume(tiling_.extents()) * row_gap_ * column_gap_; }
  std::int64_t in_patch() const { return SourceIndex(tiling_[0].extent, 0, 0); }
  std::int64_t SourceIndex(std::int64_t item, std::int64_t plane, std::int64_t in_plane) const {
    return (item * tiling_[1].patch_size() + plane) * tiling_[2].extent * tiling_[3].extent *
               row_gap_ * column_gap_ +
           in_plane;
  }
  Steps StepsIn(const BoxDims& strides) const {
    return {row_gap_ * strides[2], column_gap_ * strides[3]};
  }

  /// Position y * kOutputs + x of the square that starts at `first`.
  BoxDims PixelAt(BoxDims first, int position) const {
    first[2] += position / kOutputs * row_gap_;
    first[3] += position % kOutputs * column_gap_;
    return first;
  }
  /// A bit for each of those positions that the box has.
  unsigned PositionsInside(const Box& box, const BoxDims& first) const {
    unsigned rows = 0;
    unsigned columns = 0;
    for (int i = 0; i < kOutputs; ++i) {
      rows |= first[2] + i * row_gap_ < box.sizes[2] ? 1U << i * kOutputs : 0;
      columns |= first[3] + i * column_gap_ < box.sizes[3] ? 1U << i : 0;
    }
    return rows * columns;
  }

  /// Calls visit(first pixel, index in its plane) for each square that holds a result.
  template <class Visit>
  void ForEach(const Box& box, std::int64_t planes, const Visit& visit) const {
    ForEachIndex({box.cells[0], planes, 1, 1}, [&](BoxDims at) {
      std::int64_t index = 0;
      ForEachIndex({box.cells[2], box.cells[3], row_gap_, column_gap_}, [&](const BoxDims& square) {
        at[2] = square[0] * kOutputs * row_gap_ + square[2];
        at[3] = square[1] * kOutputs * column_gap_ + square[3];
        if (at[2] < box.sizes[2] && at[3] < box.sizes[3]) visit(at, index++);
      });
    });
  }

  /// To [point][square][channel], with the patch's pitch.
  void TransformPatch(const Box& box, const float* patch, const BoxDims& strides, float* points,
                      std::int64_t point_stride) const {
    const std::int64_t pitch = strides.back();
    ForEach(box, tiling_[1].RunOf(0, 0, box.cells[1]).count,
            [&](const BoxDims& at, std::int64_t in_plane) {
              const float* from = patch + Dot(at, strides);
              float* to = points + SourceIndex(at[0], at[1], in_plane) * pitch;
              for (std::int64_t channel = 0; channel < pitch; channel += kLanes)
                Transform<InputTransform>(from + channel, StepsIn(strides), to + channel,
                                          {kInputs * point_stride, point_stride});
            });
  }

 private:
  const Tiling& tiling_;
  std::int64_t row_gap_;
  std::int64_t column_gap_;
};

}  // namespace phi::inline v1::cpu::winograd
