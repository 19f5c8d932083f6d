// Activations after a sum. The clamps are applied in registers, and the others to a finished tile.
#pragma once

#include <limits>

#include "phi/kernels/common/epilogue.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {

constexpr bool IsClamp(Activation activation) {
  return activation == Activation::kIdentity || activation == Activation::kRelu ||
         activation == Activation::kRelu6 || activation == Activation::kHardswish;
}

struct Clamp {
  /// Of any other activation, it changes nothing.
  static Clamp Of(Activation activation) {
    if (activation == Activation::kRelu) return {.low = 0};
    if (activation == Activation::kHardswish) return {0, 6, 1.0 / 6};
    return activation == Activation::kRelu6 ? Clamp{0, 6} : Clamp{};
  }

  /// NaN passes through.
  template <class V>
  PHI_INLINE V operator()(V x) const {
    using Lane = std::remove_cvref_t<decltype(x[0])>;
    return gate != 0 ? x * (Bound(x + high / 2) * static_cast<Lane>(gate)) : Bound(x);
  }

  template <class V>
  PHI_INLINE V Bound(V x) const {
    x = V{} + low > x ? V{} + low : x;
    return V{} + high < x ? V{} + high : x;
  }

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  /// If not 0 it is hardswish, which scales x by this and a clamp, and so must not be applied
  /// twice.
  double gate = 0;
};

/// Of an activation other than the identity. In place, on `rows` of `columns` floats. `bias` is
/// null, or has a value for each column.
void Activate(const Epilogue& epilogue, const float* bias, float* values, std::int64_t rows,
              std::int64_t pitch, std::int64_t columns);

}  // namespace phi::inline v1::cpu
