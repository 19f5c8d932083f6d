// With a large dilation, many of a result's taps meet only padding.
#pragma once

#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

/// Cells for which the same taps fall inside the image.
struct TapRegion {
  /// Its first cell within a box, from the box's own, and its sizes there.
  std::pair<BoxDims, BoxDims> Within(const Box& box) const;

  std::array<Range, kBoxDims> cells;
  /// By a tap's row-major index in the filter.
  std::vector<bool> has_tap;
};

/// Regions that cover all the cells; or none, if there are phases or too little would be saved.
std::vector<TapRegion> TapRegionsOf(const Tiling& tiling, std::int64_t filter_taps);

/// The part of all the products that is left to compute, counting what the regions cost.
double ShareOfTapsUsed(const Tiling& tiling, const std::vector<TapRegion>& regions);

}  // namespace phi::inline v1::cpu
