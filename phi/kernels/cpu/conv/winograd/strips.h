// The strips of 4 results that Winograd along one axis cuts a box into.
//
// Up to five taps are one piece. More are cut into pieces of four, so that a strip's next piece
// reads the points of the next strip. The taps of the other axes stay a plain sum. With a dilation,
// a cell holds as many interleaved strips as the dilation leaves gaps.
#pragma once

#include "phi/kernels/cpu/conv/winograd/line_transforms.h"
#include "phi/kernels/cpu/conv/winograd/squares.h"

namespace phi::inline v1::cpu::winograd {

class Strips {
 public:
  /// The taps that are transformed together.
  struct Piece {
    /// From a window's start in the patch.
    BoxDims pixel;
    /// From a strip's points to those that it meets, in strips.
    std::int64_t source;
    /// In the filter.
    std::int64_t first;
    std::int64_t step;
    std::int64_t taps;
  };

  /// The one with the most taps.
  static int AxisOf(const ConvShape& shape) {
    return std::ranges::max(std::array{2, 1, 0}, {}, [&](int i) { return shape.axes[i].taps; });
  }
  /// Returns `make(taps)`, with the taps of a whole piece as a constant.
  template <class Make>
  static auto WithPieceTaps(const ConvShape& shape, const Make& make) {
    const std::int64_t taps = PieceTapsOf(shape.axes[AxisOf(shape)]);
    if (taps == 3) return make(std::integral_constant<int, 3>());
    if (taps == 4) return make(std::integral_constant<int, 4>());
    return make(std::integral_constant<int, 5>());
  }

  /// Widens the cells of `tiling`, which must outlive it.
  Strips(const ConvShape& shape, Tiling& tiling)
      : tiling_(tiling), dim_(1 + AxisOf(shape)), axis_(shape.axes[dim_ - 1]) {
    tiling.WidenCells(dim_ - 1, kOutputs * axis_.dilation);
    tiling.KeepDense();
    pieces_ = shape.taps() / axis_.taps * pieces_along();
  }

  std::int64_t pieces() const { return pieces_; }
  std::int64_t in_box() const { return Volume(tiling_.extents()) * axis_.dilation; }
  std::int64_t in_patch() const { return Volume(SourceSizes(tiling_.extents())); }
  /// From one of a strip's positions to the next.
  std::int64_t StepIn(const BoxDims& strides) const { return axis_.dilation * strides[dim_]; }

  /// Once the boxes are cut.
  std::vector<Piece> ListPieces(const ConvDims& filter_strides) const {
    const BoxDims source_strides = SourceStrides();
    const BoxDims strides = PixelDims(filter_strides);
    const std::vector<TiledAxis::Tap>& along = tiling_[dim_].phases[0];
    BoxDims counts;
    for (int dim = 0; dim < kBoxDims; ++dim)
      counts[dim] = dim == dim_ ? pieces_along() : std::ssize(tiling_[dim].phases[0]);
    std::vector<Piece> pieces;
    ForEachIndex(counts, [&](const BoxDims& at) {
      Piece piece{{},
                  0,
                  0,
                  (along[1].index - along[0].index) * strides[dim_],
                  std::min(PieceTapsOf(axis_), axis_.taps - at[dim_] * kOutputs)};
      for (int dim = 1; dim < kBoxDims; ++dim) {
        const std::int64_t spacing = dim == dim_ ? kOutputs : 1;
        const TiledAxis::Tap& tap = tiling_[dim].phases[0][at[dim] * spacing];
        piece.pixel[dim] = tiling_[dim].PatchIndex(tap.offset);
        piece.source += piece.pixel[dim] / spacing * source_strides[dim];
        piece.first += tap.index * strides[dim];
      }
      pieces.push_back(piece);
    });
    return pieces;
  }

  /// Calls visit(first pixel, its place among the patch's strips, its positions in the box) for
  /// each strip that holds a result.
  template <class Visit>
  PHI_INLINE void ForEach(const Box& box, const Visit& visit) const {
    BoxDims sizes = box.cells;
    sizes[dim_] *= axis_.dilation;
    const std::int64_t gap = axis_.dilation;
    Walk(
        sizes, [&](const BoxDims& at, std::int64_t place) __attribute__((always_inline)) {
          const std::int64_t left = box.sizes[dim_] - at[dim_];
          if (left > 0)
            visit(at, place, left > (kOutputs - 1) * gap ? kOutputs : CeilDiv(left, gap));
        });
  }

  /// To [point][strip][channel], with the patch's pitch.
  template <class Input>
  void TransformPatch(const Box& box, const float* patch, const BoxDims& strides,
                      std::int64_t channels, float* points, std::int64_t point_stride) const {
    const std::int64_t pitch = strides.back();
    const std::int64_t step = StepIn(strides);
    const std::int64_t gap = axis_.dilation;
    const std::int64_t loaded = tiling_[dim_].RunOf(0, 0, box.cells[dim_]).count;
    Walk(SourceSizes(box.cells), [&](const BoxDims& at, std::int64_t place) {
      const float* from = patch + Dot(at, strides);
      float* to = points + place * pitch;
      if (at[dim_] + (Input::kFrom - 1) * gap < loaded) {
        for (std::int64_t channel = 0; channel < channels; channel += kLanes)
          TransformLine<Input>(from + channel, step, to + channel, point_stride);
        return;
      }
      // Positions past the patch meet only the taps that fill up the last piece.
      for (std::int64_t channel = 0; channel < channels; channel += kLanes) {
        float line[Input::kFrom][kLanes] = {};
        for (int i = 0; at[dim_] + i * gap < loaded; ++i)
          Store(line[i], Load(from + i * step + channel));
        TransformLine<Input>(line[0], kLanes, to + channel, point_stride);
      }
    });
  }

 private:
  static std::int64_t PieceTapsOf(const ConvAxis& axis) {
    return axis.taps <= 5 ? axis.taps : kOutputs;
  }
  std::int64_t pieces_along() const { return CeilDiv(axis_.taps, PieceTapsOf(axis_)); }

  BoxDims SourceSizes(const BoxDims& cells) const {
    BoxDims sizes;
    for (int dim = 0; dim < kBoxDims; ++dim)
      sizes[dim] = dim == dim_ ? (cells[dim] + pieces_along() - 1) * axis_.dilation
                               : tiling_[dim].RunOf(0, 0, cells[dim]).count;
    return sizes;
  }
  BoxDims SourceStrides() const { return PackedStrides(SourceSizes(tiling_.extents()), 1); }

  // Calls visit(first pixel, place) for so many strips along each dim.
  template <class Visit>
  PHI_INLINE void Walk(const BoxDims& sizes, const Visit& visit) const {
    const BoxDims strides = SourceStrides();
    const std::int64_t gap = axis_.dilation;
    ForEachIndex(
        sizes, [&](BoxDims at) __attribute__((always_inline)) {
          const std::int64_t place = Dot(at, strides);
          // Each whole cell before it has kOutputs positions for each of its strips.
          at[dim_] += (gap == 1 ? at[dim_] : at[dim_] / gap * gap) * (kOutputs - 1);
          visit(at, place);
        });
  }

  const Tiling& tiling_;
  int dim_;
  ConvAxis axis_;
  std::int64_t pieces_;
};

}  // namespace phi::inline v1::cpu::winograd
