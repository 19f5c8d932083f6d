// A complex number that behaves the same on the host and on the device.
#pragma once

#include <cmath>
#include <limits>

#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1 {

template <class Real>
struct Complex {
  Real re;
  Real im;

  PHI_INLINE friend bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  PHI_INLINE friend bool operator!=(Complex a, Complex b) { return !(a == b); }
  PHI_INLINE friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  PHI_INLINE friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  PHI_INLINE friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  PHI_INLINE friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  // Smith's method: it never squares the divisor, which could underflow or overflow.
  PHI_INLINE friend Complex operator/(Complex a, Complex b) {
    if (std::abs(b.re) < std::abs(b.im)) {
      a = {a.im, -a.re};
      b = {b.im, -b.re};
    }
    // Each sum below may be twice its larger term.
    constexpr Real kLarge = std::numeric_limits<Real>::max() / 2;
    if (std::abs(a.re) > kLarge || std::abs(a.im) > kLarge || std::abs(b.re) > kLarge) {
      a = {a.re / 2, a.im / 2};
      b = {b.re / 2, b.im / 2};
    }
    const Real ratio = b.im == 0 ? Real{0} : b.im / b.re;
    const Real scale = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
  }
};

template <class T>
inline constexpr bool kIsComplex = false;
template <class Real>
inline constexpr bool kIsComplex<Complex<Real>> = true;

}  // namespace phi::inline v1
