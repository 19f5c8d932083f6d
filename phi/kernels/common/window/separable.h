// A pooling, a resampling or the gradient of one, as every backend's engine sees it.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/core/kernel.h"
#include "phi/kernels/common/window/axis_taps.h"

namespace phi::inline v1 {

inline constexpr int kSeparableAxes = 3;

/// Both sides are packed as [planes, depth, height, width, channels]. With the channels first in
/// memory, each is a plane of its own.
struct Separable {
  /// Of the op's first input, forward or `transposed`.
  Separable(const Problem& problem, bool transposed);

  PHI_INLINE std::int64_t source_pixels() const {
    return axes[0].sources() * axes[1].sources() * axes[2].sources();
  }
  PHI_INLINE std::int64_t result_pixels() const {
    return axes[0].results() * axes[1].results() * axes[2].results();
  }

  /// A plan holds no tables, since they grow with the image. Each run writes them to its workspace.
  PHI_INLINE TapSpan* TableOf(void* workspace, int axis) const {
    return reinterpret_cast<TapSpan*>(static_cast<std::byte*>(workspace) + table_starts[axis]);
  }
  std::int64_t table_bytes() const { return table_starts[kSeparableAxes]; }
  PHI_INLINE std::int64_t entries() const {
    return axes[0].entries() + axes[1].entries() + axes[2].entries();
  }
  /// Writes one of entries().
  template <class Real>
  PHI_INLINE void Tabulate(void* workspace, std::int64_t entry) const {
    int axis = 0;
    for (; entry >= axes[axis].entries(); ++axis) entry -= axes[axis].entries();
    axes[axis].Tabulate<Real>(TableOf(workspace, axis), entry);
  }
  template <class Real>
  PHI_INLINE TapList<Real> ListOf(void* workspace, int axis, std::int64_t result) const {
    return axes[axis].ListOf<Real>(TableOf(workspace, axis), result);
  }

  DType dtype;
  /// Or else it takes a weighted sum.
  bool takes_max = false;
  /// Some of the source's rows or slices are in no window.
  bool skips_rows;
  std::int64_t planes;
  std::int64_t channels;
  AxisTaps axes[kSeparableAxes];
  std::int64_t table_starts[kSeparableAxes + 1] = {};
};

/// The ops that the engine serves, with their gradients.
const std::vector<std::string_view>& SeparableOps();

}  // namespace phi::inline v1
