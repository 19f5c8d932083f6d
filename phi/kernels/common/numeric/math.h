// The primitives that functors are written in. T is a scalar, or on the CPU a vector of floats.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "phi/kernels/common/numeric/complex.h"

namespace phi::inline v1 {

/// Specialised for complex numbers below, and for vectors by the CPU backend.
template <class T>
struct Math {
  static constexpr bool kSinglePrecision = std::same_as<T, float>;

  PHI_INLINE static T Constant(double value) { return static_cast<T>(value); }
  PHI_INLINE static T MultiplyAdd(T a, T b, T c) { return std::fma(a, b, c); }
  PHI_INLINE static T Abs(T x) { return std::abs(x); }
  PHI_INLINE static T Sqrt(T x) { return std::sqrt(x); }
  PHI_INLINE static T Exp(T x) { return std::exp(x); }
  /// For single precision. A subnormal result may be 0.
  PHI_INLINE static T Exp2(T x) {
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return std::exp2(x);
#endif
  }
  PHI_INLINE static T Log(T x) { return std::log(x); }
  PHI_INLINE static T Tanh(T x) { return std::tanh(x); }
  PHI_INLINE static T Pow(T x, T y) { return std::pow(x, y); }
  PHI_INLINE static T Log1p(T x) { return std::log1p(x); }
  PHI_INLINE static T Expm1(T x) { return std::expm1(x); }
  PHI_INLINE static T Erf(T x) { return std::erf(x); }
  /// The nearest whole number, with ties to the even one.
  PHI_INLINE static T Nearest(T x) { return std::rint(x); }
  /// Of x plus 0, 1 or 2 right angles.
  PHI_INLINE static T Sine(T x, int quarters) {
    return quarters == 1 ? std::cos(x) : (quarters == 0 ? std::sin(x) : -std::sin(x));
  }
  /// Rounded, even where the compiler would fuse it with an addition.
  PHI_INLINE static T Multiply(T a, T b) {
#ifdef __CUDA_ARCH__
    return kSinglePrecision ? __fmul_rn(a, b) : __dmul_rn(a, b);
#else
    return a * b;
#endif
  }
};

template <class Real>
struct Math<Complex<Real>> {
  using T = Complex<Real>;

  PHI_INLINE static T Constant(double value) { return {static_cast<Real>(value), 0}; }
  PHI_INLINE static Real Abs(T x) { return std::hypot(x.re, x.im); }
  PHI_INLINE static T Log(T x) { return {std::log(Abs(x)), std::atan2(x.im, x.re)}; }

  PHI_INLINE static T Sqrt(T x) {
    const Real large = std::sqrt(std::abs(x.re) / 2 + Abs(x) / 2);
    const Real small = large == 0 ? Real{0} : std::abs(x.im) / (2 * large);
    return x.re >= 0 ? T{large, std::copysign(small, x.im)} : T{small, std::copysign(large, x.im)};
  }

  PHI_INLINE static T Exp(T x) {
    const Real scale = std::exp(x.re);
    return {scale * std::cos(x.im), x.im == 0 ? x.im : scale * std::sin(x.im)};
  }

  // Kahan's form, which has no cancellation.
  PHI_INLINE static T Tanh(T x) {
    if (std::abs(x.re) > 22) return {std::copysign(Real{1}, x.re), 0};
    const Real tangent = std::tan(x.im);
    const Real secant_squared = 1 + tangent * tangent;
    const Real sine = std::sinh(x.re);
    const Real scale = 1 + secant_squared * sine * sine;
    return {secant_squared * std::sqrt(1 + sine * sine) * sine / scale, tangent / scale};
  }

  PHI_INLINE static T Pow(T x, T y) {
    if (y == T{}) return Constant(1);
    return x == T{} && y.re > 0 ? T{} : Exp(y * Log(x));
  }
};

template <class T>
PHI_INLINE T Constant(double value) {
  return Math<T>::Constant(value);
}

template <class T>
PHI_INLINE auto IsNan(T x) {
  const T same = x;
  return x != same;
}

template <class T>
PHI_INLINE T Conjugate(T x) {
  if constexpr (kIsComplex<T>) x.im = -x.im;
  return x;
}

/// An integer as an unsigned one, whose arithmetic wraps. Anything else as it is.
template <class T>
PHI_INLINE auto Wrapping(T x) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  } else {
    return x;
  }
}

/// first + rest[0] * x + rest[1] * x^2 + ...
template <class T, class... Rest>
PHI_INLINE T Polynomial(T x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Constant<T>(first);
  } else {
    return Math<T>::MultiplyAdd(Polynomial(x, rest...), x, Constant<T>(first));
  }
}

/// The standard normal distribution function.
template <class T>
PHI_INLINE T NormalCdf(T x) {
  if constexpr (Math<T>::kSinglePrecision) {
    // A minimax fit of log2 of the tail on [0, 9]. By 16 its power of two has underflowed.
    const T magnitude = Math<T>::Abs(x);
    const T clamped = magnitude < Constant<T>(16) ? magnitude : Constant<T>(16);
    const T tail = Math<T>::Exp2(Polynomial(clamped, -0.999999609, -1.15112552, -0.459041886,
                                            -0.0529869113, 0.00773843983, -0.000618243345,
                                            -3.84842576e-06, 4.73710869e-06, -2.47624078e-07));
    return x < T{} ? tail : Constant<T>(1) - tail;
  } else {
    return std::erfc(x * -0.70710678118654752440) / 2;
  }
}

/// weight / (1 + exp(-x)), accurate where exp(x) is subnormal too.
template <class T>
PHI_INLINE T WeightedSigmoid(T weight, T x) {
  const T one = Constant<T>(1);
  if constexpr (kIsComplex<T>) {
    const T exponent = x.re < 0 ? x : -x;
    const T decay = Math<T>::Exp(exponent);
    T sum = one + decay;
    if (sum.re < 0.5F) {
      // Near a pole that sum cancels, and these two terms have one sign.
      const auto half = std::cos(exponent.im / 2);
      sum.re = 2 * half * half + std::expm1(exponent.re) * std::cos(exponent.im);
    }
    return (x.re < 0 ? weight * decay : weight) / sum;
  } else {
    const auto far = x < Constant<T>(-80);
    const T decay = Math<T>::Exp((far ? Constant<T>(32) : T{}) - Math<T>::Abs(x));
    const T scale = far ? Constant<T>(7.8962960182680695e13) : one + decay;  // exp(32)
    const T share = x < T{} ? weight * decay : weight;
#ifdef __CUDA_ARCH__
    // It is within 2 ulp for such a divisor, and a rounded division would double the cost.
    if constexpr (std::same_as<T, float>) return __fdividef(share, scale);
#endif
    return share / scale;
  }
}

}  // namespace phi::inline v1
