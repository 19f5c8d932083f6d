// With a large dilation or a small image, many of a result's taps meet only padding.
#pragma once

#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

/// Cells that are multiplied together, by the taps that any of them has inside the image.
struct TapRegion {
  /// Its first cell within a box, from the box's own, and its sizes there.
  std::pair<BoxDims, BoxDims> Within(const Box& box) const;

  std::array<Range, kBoxDims> cells;
  /// By a tap's row-major index in the filter.
  std::vector<bool> has_tap;
};

/// What a region's product costs beyond its cells.
struct RegionCost {
  /// A tile with fewer cells takes as long as one with so many.
  std::int64_t least_cells;
  /// Of the call, in units of one cell's product with one tap.
  double overhead;
};

struct TapRegions {
  /// They cover all the cells. There are none if there are phases, or too little would be saved.
  std::vector<TapRegion> list;
  /// No region has a tap that meets the padding, so the image needs none.
  bool are_inside = false;
  /// The part of all the products that is left to compute, counting what the regions cost.
  double share = 1;
};

TapRegions TapRegionsOf(const Tiling& tiling, std::int64_t filter_taps, RegionCost cost);

}  // namespace phi::inline v1::cpu
