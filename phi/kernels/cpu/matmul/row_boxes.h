// Cuts the rows of an int8 product into boxes. What a box reads of a is copied, with its padding,
// to a patch that has a line of channels for each pixel. A plain matrix is an image with one tap.
#pragma once

#include <span>
#include <vector>

#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

struct BoxRow {
  /// Where its window starts in the patch.
  std::int64_t pixel;
  std::int64_t c;
  std::int64_t row_scale;
};

/// What a box reads of a along one axis: one piece, or one for each tap if those do not meet.
struct PatchAxis {
  /// The pixels of a piece that are not padding.
  Range InsideOf(std::int64_t piece) const {
    return Inside(StartOf(piece), 1, length, source.size);
  }
  std::int64_t StartOf(std::int64_t piece) const { return start + piece * dilation; }
  std::int64_t span() const { return (pieces - 1) * patch_dilation + length; }

  WindowAxis source;
  std::int64_t start;
  std::int64_t length;
  std::int64_t pieces;
  /// Between taps in a, and in the patch.
  std::int64_t dilation;
  std::int64_t patch_dilation;
};

struct PatchSource {
  /// Of the image in a.
  std::int64_t offset;
  PatchAxis across;
  PatchAxis down;
  /// From one line of the patch to the next.
  std::int64_t width;
};

class RowBoxes {
 public:
  static constexpr std::int64_t kMaxRows = 240;

  struct Box {
    std::span<const BoxRow> rows() const { return std::span(storage).first(count); }

    PatchSource source;
    std::size_t count;
    /// The rows in each of its lines.
    std::int64_t across;
    std::array<BoxRow, kMaxRows> storage;
  };

  /// Windows of several lines share most of their source only if the box has several `lines` too.
  /// The lines are cut at multiples of `line_step`, which is at most that.
  RowBoxes(const Contraction& problem, std::int64_t most_rows, std::int64_t lines = 4,
           std::int64_t line_step = 1);

  std::int64_t count() const { return images_ * axes_[1].boxes() * axes_[0].boxes(); }
  std::int64_t most_across() const { return axes_[0].extent; }
  /// Whether a patch of such pixels is small enough for a task's scratch.
  bool Fits(std::int64_t pixel_bytes) const;
  std::int64_t patch_pixels() const { return axes_[1].span() * patch_width(); }
  /// From a window's start to each tap, in the order of the terms.
  std::vector<std::int64_t> TapPixels() const;

  /// Places are counted from `origin`.
  Box At(std::int64_t index, const Offsets& origin) const;

 private:
  struct Axis {
    std::int64_t boxes() const { return CeilDiv(outputs.size, extent); }
    std::int64_t reach(std::int64_t count) const { return (count - 1) * stride + 1; }
    std::int64_t patch_dilation() const { return std::min(dilation, reach(extent)); }
    std::int64_t span() const { return reach(extent) + (taps - 1) * patch_dilation(); }

    ContractionDim outputs;
    WindowAxis source;
    std::int64_t stride = 1;
    std::int64_t taps = 1;
    std::int64_t dilation = 1;
    std::int64_t extent = 1;
  };

  std::int64_t patch_width() const { return axes_[0].span(); }

  std::array<Axis, kWindowAxes> axes_;
  std::int64_t images_;
  Offsets image_step_;
};

}  // namespace phi::inline v1::cpu
