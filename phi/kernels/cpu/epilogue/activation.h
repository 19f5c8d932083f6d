// Activations after a sum. The quick ones are applied in registers, and the others to a finished
// tile.
#pragma once

#include <limits>

#include "phi/kernels/common/epilogue.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {

constexpr bool IsQuick(Activation activation) {
  return activation == Activation::kIdentity || activation == Activation::kRelu ||
         activation == Activation::kRelu6 || activation == Activation::kHardswish;
}

/// A clamp, or hardswish, which scales x by one. That one must not be applied twice.
struct QuickActivation {
  /// Of any other activation, it changes nothing.
  static QuickActivation Of(Activation activation) {
    if (activation == Activation::kRelu) return {.low = 0};
    if (activation == Activation::kRelu6) return {.low = 0, .high = 6};
    if (activation != Activation::kHardswish) return {};
    return {.low = 0, .high = 6, .gate_shift = 3, .gate_slope = 1.0 / 6};
  }

  bool is_active() const { return low == 0; }

  /// NaN passes through.
  template <class V>
  PHI_INLINE V operator()(V x) const {
    using Lane = std::remove_cvref_t<decltype(x[0])>;
    return gate_shift == 0 ? Clamp(x) : x * (Clamp(x + gate_shift) * static_cast<Lane>(gate_slope));
  }

  template <class V>
  PHI_INLINE V Clamp(V x) const {
    x = V{} + low > x ? V{} + low : x;
    return V{} + high < x ? V{} + high : x;
  }

  // These are not constants, which the compiler would keep in the registers that a tile needs.
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  float gate_shift = 0;
  double gate_slope = 0;
};

/// Of an activation other than the identity. In place, on `rows` of `columns` floats. `bias` is
/// null, or has a value for each column.
void Activate(const Epilogue& epilogue, const float* bias, float* values, std::int64_t rows,
              std::int64_t pitch, std::int64_t columns);

}  // namespace phi::inline v1::cpu
