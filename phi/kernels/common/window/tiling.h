// Cuts a convolution into boxes whose operands fit in a cache, or in shared memory.
//
// Along each axis the result is a row of cells. A cell is one position of a forward pass, or one
// position of each phase of an input gradient. The source that a box of cells reads is its patch.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "phi/kernels/common/window/phases.h"

namespace phi::inline v1 {

/// The batch, and then the spatial axes.
inline constexpr int kBoxDims = 1 + kConvAxes;
using BoxDims = std::array<std::int64_t, kBoxDims>;

constexpr BoxDims PixelDims(const ConvDims& dims) {
  return {dims.outer, dims.spatial[0], dims.spatial[1], dims.spatial[2]};
}
constexpr std::int64_t Volume(const BoxDims& sizes) {
  return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}
constexpr std::int64_t Dot(const BoxDims& a, const BoxDims& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}
/// Row-major, with `pitch` from one pixel to the next.
constexpr BoxDims PackedStrides(const BoxDims& sizes, std::int64_t pitch) {
  return {pitch * sizes[3] * sizes[2] * sizes[1], pitch * sizes[3] * sizes[2], pitch * sizes[3],
          pitch};
}

/// Calls `visit` with each index of `sizes`, in row-major order.
template <class Visit>
void ForEachIndex(const BoxDims& sizes, const Visit& visit) {
  for (std::int64_t n = 0; n < sizes[0]; ++n) {
    for (std::int64_t z = 0; z < sizes[1]; ++z) {
      for (std::int64_t y = 0; y < sizes[2]; ++y) {
        for (std::int64_t x = 0; x < sizes[3]; ++x) visit(BoxDims{n, z, y, x});
      }
    }
  }
}

struct Box {
  BoxDims first_cell = {};
  BoxDims cells = {};
  /// The same box in result positions.
  BoxDims first = {};
  BoxDims sizes = {};
};

/// Where a result pixel's window starts, and where the pixel goes.
struct Site {
  std::int64_t source;
  std::int64_t result;
};

struct TiledAxis {
  struct Tap {
    std::int64_t index;
    /// From the cell's first source position.
    std::int64_t offset;
  };
  /// Evenly spaced source positions, which lie side by side in the patch.
  struct Run {
    std::int64_t patch;
    std::int64_t source;
    std::int64_t step;
    std::int64_t count;
  };

  std::int64_t source_size = 1;
  std::int64_t result_size = 1;
  /// Result positions, and source positions, from one cell to the next.
  std::int64_t period = 1;
  std::int64_t stride = 1;
  std::vector<std::vector<Tap>> phases = {{{0, 0}}};
  /// Those of every tap, sorted, each once.
  std::vector<std::int64_t> offsets = {0};
  /// Cells a box.
  std::int64_t extent = 1;
  /// A cut leaves a multiple of this, while it can.
  std::int64_t extent_step = 1;
  bool must_be_whole = false;
  bool must_be_dense = false;

  std::int64_t cells() const { return (result_size + period - 1) / period; }
  /// Otherwise windows leave wide gaps, and the patch has a run for each offset.
  bool is_dense() const { return must_be_dense || Reach(extent) <= extent * std::ssize(offsets); }
  std::int64_t patch_size() const {
    return is_dense() ? Reach(extent) : extent * std::ssize(offsets);
  }
  std::int64_t cell_step() const { return is_dense() ? stride : 1; }
  std::int64_t PatchIndex(std::int64_t offset) const;
  /// A phase's taps, in rows of at most `most` that lie one cell apart: a run of cells shares their
  /// inputs.
  std::vector<std::vector<Tap>> TapRows(std::int64_t phase, int most) const;
  std::int64_t runs() const { return is_dense() ? 1 : std::ssize(offsets); }
  Run RunOf(std::int64_t run, std::int64_t first_cell, std::int64_t cell_count) const;
  bool has_padding() const {
    return offsets.front() < 0 || offsets.front() + Reach(cells()) > source_size;
  }

 private:
  std::int64_t Reach(std::int64_t cell_count) const {
    return (cell_count - 1) * stride + offsets.back() - offsets.front() + 1;
  }
};

class Tiling {
 public:
  /// For kernels whose boxes hold all of their phases at once.
  static constexpr std::int64_t kMaxPhases = 4096;

  /// A filter gradient is cut as its forward pass is.
  explicit Tiling(const ConvProblem& problem);

  /// For stride 1: makes each cell `size` positions long on `axis`.
  void WidenCells(int axis, std::int64_t size);
  /// Shrinks the boxes until `fits`, or to single cells, keeping their overlap small.
  void CutUntil(const std::function<bool()>& fits);
  void KeepWhole(int dim) { axes_[dim].must_be_whole = true; }
  void CutInSteps(int dim, std::int64_t cells) { axes_[dim].extent_step = cells; }
  /// In elements, from a source's start to where a box's dense patch would start in it.
  std::int64_t PatchOffset(const Box& box, const BoxDims& strides) const;
  void SetExtents(const BoxDims& extents);
  /// Patches keep the source's spacing, whatever gaps the windows leave.
  void KeepDense();

  const TiledAxis& operator[](int dim) const { return axes_[dim]; }
  bool has_padding() const { return std::ranges::any_of(axes_, &TiledAxis::has_padding); }
  std::int64_t boxes() const;
  Box BoxAt(std::int64_t index) const;
  /// Of the largest box.
  BoxDims patch_sizes() const;
  BoxDims tile_sizes() const;
  BoxDims extents() const { return Each(&TiledAxis::extent); }
  BoxDims cells() const { return Each(&TiledAxis::cells); }
  BoxDims phases() const;
  BoxDims CellSteps(const BoxDims& patch_strides) const;

  /// A phase's taps: `source` is the offset in the patch, and `result` the row-major filter index.
  std::vector<Site> TapsOf(const BoxDims& phase, const BoxDims& patch_strides) const;
  /// Writes one phase's pixels of a box to `sites`, and returns them.
  std::span<Site> ListSites(const Box& box, const BoxDims& phase, const BoxDims& patch_strides,
                            const BoxDims& tile_strides, Site* sites) const;

 private:
  template <class Field>
  BoxDims Each(const Field& field) const {
    BoxDims values;
    std::ranges::transform(axes_, values.begin(), field);
    return values;
  }

  std::array<TiledAxis, kBoxDims> axes_;
  BoxDims filter_sizes_;
};

}  // namespace phi::inline v1
