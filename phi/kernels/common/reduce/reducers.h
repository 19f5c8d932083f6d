// What a reduction computes. T is a scalar, or on the CPU a vector, and Index has as many lanes.
//
// Combine is commutative, ties included, so an engine may visit the elements in any fixed order.
#pragma once

#include <limits>

#include "phi/kernels/common/numeric/math.h"

namespace phi::inline v1::reducers {

/// A partial result. Only a reducer with kLocates has a use for the index.
template <class T, class Index>
struct Partial {
  T value;
  Index index;
};

struct Sum {
  static constexpr bool kLocates = false;
  template <class Lane>
  static constexpr Lane kIdentity = 0;

  template <class T>
  PHI_INLINE static T Map(T x) {
    return x;
  }
  template <class P>
  PHI_INLINE static P Combine(P a, P b) {
    a.value = static_cast<decltype(a.value)>(Wrapping(a.value) + Wrapping(b.value));
    return a;
  }
};

/// NaN wins, wherever it lies.
template <bool kLargest>
struct Extreme : Sum {
  template <class Lane, class Limits = std::numeric_limits<Lane>>
  static constexpr Lane kIdentity = Limits::has_infinity
                                        ? (kLargest ? -Limits::infinity() : Limits::infinity())
                                        : (kLargest ? Limits::lowest() : Limits::max());

  template <class T>
  PHI_INLINE static auto Exceeds(T a, T b) {
    return kLargest ? a > b : a < b;
  }
  template <class P>
  PHI_INLINE static P Combine(P a, P b) {
    a.value = Exceeds(b.value, a.value) ? b.value : a.value;
    a.value = IsNan(b.value) ? b.value : a.value;
    return a;
  }
};

struct AbsMax : Extreme<true> {
  template <class Lane>
  static constexpr Lane kIdentity = 0;

  template <class T>
  PHI_INLINE static T Map(T x) {
    return x < T{} ? -x : x;
  }
};

/// Of equal values, or of NaNs, the lowest index wins.
template <bool kLargest>
struct ArgExtreme : Extreme<kLargest> {
  static constexpr bool kLocates = true;

  template <class P>
  PHI_INLINE static P Combine(P a, P b) {
    const auto beats = [](auto x, auto y) {
      return Extreme<kLargest>::Exceeds(x, y) || (IsNan(x) && !IsNan(y));
    };
    const auto takes_b = beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index);
    return {takes_b ? b.value : a.value, takes_b ? b.index : a.index};
  }
};

}  // namespace phi::inline v1::reducers
