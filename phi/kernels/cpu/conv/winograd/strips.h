// The strips of 4 results that Winograd along one axis cuts a box into.
//
// Three taps are F(4, 3). More are cut into pieces of four, for F(4, 4), so that a strip's next
// piece reads the points of the next strip. The taps of the other axes stay a plain sum. With a
// dilation, a cell holds as many interleaved strips as the dilation leaves gaps.
#pragma once

#include "phi/kernels/cpu/conv/winograd/squares.h"

namespace phi::inline v1::cpu::winograd {

template <int kPieceTaps>
struct StripTransforms : Transforms<VecMath> {};

/// F(4, 3) with a seventh point, at 1. That multiplies each of its polynomials by x - 1.
template <>
struct StripTransforms<4> {
  using Short = Transforms<VecMath>;
  static constexpr int kSize = kInputs + 1;

  struct Input {
    static constexpr int kFrom = kSize;
    static constexpr int kTo = kSize;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& d) {
      const Line<kInputs> steps = {d[1] - d[0], d[2] - d[1], d[3] - d[2],
                                   d[4] - d[3], d[5] - d[4], d[6] - d[5]};
      return With(Short::Input::Apply(steps), Short::Input::Apply(WithoutLast(d)).back());
    }
  };

  struct Output {
    static constexpr int kFrom = kSize;
    static constexpr int kTo = kOutputs;
    /// The error is up to 2e-6 of the largest point, which in noise is about 5 times a result.
    static constexpr float kTrustedRange = 128;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& m) {
      const Line<kTo> y = Short::Output::Apply(WithoutLast(m));
      return {y[0] + m[6], y[1] + m[6], y[2] + m[6], y[3] + m[6]};
    }
  };

  struct OutputGrad {
    static constexpr int kFrom = kOutputs;
    static constexpr int kTo = kSize;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& y) {
      return With(Short::OutputGrad::Apply(y), (y[0] + y[1]) + (y[2] + y[3]));
    }
  };

  // A piece has as many taps as a strip has results, so its transforms are theirs, but for scales.
  struct Filter : OutputGrad {
    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& g) { return Scaled(OutputGrad::Apply(g)); }
  };

  struct FilterGrad : Output {
    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& u) { return Output::Apply(Scaled(u)); }
  };

 private:
  PHI_INLINE static Line<kInputs> WithoutLast(const Line<kSize>& x) {
    return {x[0], x[1], x[2], x[3], x[4], x[5]};
  }
  PHI_INLINE static Line<kSize> With(const Line<kInputs>& x, Vec last) {
    return {x[0], x[1], x[2], x[3], x[4], x[5], last};
  }
  PHI_INLINE static Line<kSize> Scaled(const Line<kSize>& x) {
    return {Short::Times(-kZeroScale, x[0]),
            Short::Times(kPScale / (kP - 1), x[1]),
            Short::Times(kPScale / (-kP - 1), x[2]),
            Short::Times(kQScale / (kQ - 1), x[3]),
            Short::Times(kQScale / (-kQ - 1), x[4]),
            x[5],
            Short::Times(1 / ((1 - kP * kP) * (1 - kQ * kQ)), x[6])};
  }
};

/// Transform, for one line of vectors.
template <class T>
PHI_INLINE IntVec TransformLine(const float* from, std::int64_t from_step, float* to,
                                std::int64_t to_step) {
  Line<T::kFrom> line;
  IntVec largest = {};
#pragma GCC unroll 7
  for (int i = 0; i < T::kFrom; ++i) {
    line[i] = Load(from + i * from_step);
    largest = Larger(largest, MagnitudeBits(line[i]));
  }
  const Line<T::kTo> result = T::Apply(line);
#pragma GCC unroll 7
  for (int i = 0; i < T::kTo; ++i) Store(to + i * to_step, result[i]);
  return largest;
}

/// Of one strip and one vector of channels.
inline constexpr double kLineCycles = 14;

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
  static bool HasLongPieces(const ConvShape& shape) {
    return shape.axes[AxisOf(shape)].taps > kTaps;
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
                  std::min<std::int64_t>(kOutputs, axis_.taps - at[dim_] * kOutputs)};
      for (int dim = 1; dim < kBoxDims; ++dim) {
        const std::int64_t taps = dim == dim_ ? kOutputs : 1;
        const TiledAxis::Tap& tap = tiling_[dim].phases[0][at[dim] * taps];
        piece.pixel[dim] = tiling_[dim].PatchIndex(tap.offset);
        piece.source += piece.pixel[dim] / taps * source_strides[dim];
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
  std::int64_t pieces_along() const { return CeilDiv(axis_.taps, kOutputs); }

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
