// The arithmetic of int8 values. T is a float, or on the CPU a vector of floats.
#pragma once

#include "phi/kernels/common/elementwise/unary_functors.h"

namespace phi::inline v1::functors {

/// What a value as large as its scale is quantized to, where no attribute says.
inline constexpr double kInt8Unit = 127;

/// The nearest whole number within bounds that int8 holds. NaN gives 0.
template <class T>
PHI_INLINE T RoundWithin(T x, T low, T high, bool ties_away) {
  x = IsNan(x) ? T{} : x;
  x = x > low ? x : low;
  x = x < high ? x : high;
  // A sum with this has no bits left for a fraction.
  const T rounder = Constant<T>(Math<T>::kSinglePrecision ? 0x1.8p23 : 0x1.8p52);
  const T even = x + rounder - rounder;
  if (!ties_away) return even;
  const T half = x < T{} ? Constant<T>(-0.5) : Constant<T>(0.5);
  return x - even == half ? x + half : even;
}

/// Paddle's two round types, which also differ in their lower bound.
template <class T>
PHI_INLINE T RoundByType(T x, T qmax, bool ties_away) {
  return RoundWithin(x, ties_away ? -qmax : -qmax - Constant<T>(1), qmax, ties_away);
}

template <class T>
PHI_INLINE T NonzeroScale(T scale) {
  return scale <= Constant<T>(1e-30) ? scale + Constant<T>(1e-6) : scale;
}

/// An exact factor for both terms of a fraction, so that a huge scale times qmax does not overflow.
template <class T>
PHI_INLINE T HeadroomFor(T scale) {
  return scale > Constant<T>(1e30) ? Constant<T>(0x1p-8) : Constant<T>(1);
}

/// x * qmax / scale. A product with a reciprocal would miss exact ties.
template <class T>
PHI_INLINE T StepsOf(T x, T scale, T qmax) {
  const T headroom = HeadroomFor(scale);
  return x * (qmax * headroom) / (NonzeroScale(scale) * headroom);
}

template <bool kTiesAway>
struct Quantize : Functor<kFloats, 0, 1, 2> {
  static constexpr bool kWritesInt8 = true;

  template <class T>
  PHI_INLINE static T Apply(T x, T scale, T qmax) {
    return RoundByType(StepsOf(x, scale, qmax), qmax, kTiesAway);
  }
};

struct Dequantize : Functor<kFloats, 0, 1, 2> {
  static constexpr bool kReadsInt8 = true;

  template <class T>
  PHI_INLINE static T Apply(std::type_identity_t<T> x, T scale, T qmax) {
    const T headroom = HeadroomFor(scale);
    return x * (scale * headroom) / (qmax * headroom);
  }
};

/// The engines hold the result within its dtype as they store it.
struct QuantizeAffine : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T scale, T zero_point) {
    return RoundWithin(x / scale, Constant<T>(-255), Constant<T>(255), false) + zero_point;
  }
};

struct DequantizeAffine : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T scale, T zero_point) {
    return (x - zero_point) * scale;
  }
};

}  // namespace phi::inline v1::functors
