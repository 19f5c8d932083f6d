// Rounding, classifying and the elementary functions, with their gradients.
#pragma once

#include <functional>

#include "phi/kernels/common/elementwise/unary_grad_functors.h"

namespace phi::inline v1::functors {

template <int kDirection>
struct RoundToward : Functor<kReals, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    if constexpr (std::integral<T>) {
      return x;
    } else {
      const T nearest = Math<T>::Nearest(x);
      if constexpr (kDirection < 0) return nearest > x ? nearest - Constant<T>(1) : nearest;
      if constexpr (kDirection > 0) return nearest < x ? -(-nearest - Constant<T>(1)) : nearest;
      return nearest;
    }
  }
};

/// Ties go to the even neighbour. A value that has no such decimals is left as it is.
struct RoundToDecimals : ScalarFunctor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T decimals) {
    const T unit = static_cast<T>(std::pow(10.0, std::abs(static_cast<double>(decimals))));
    const T scaled = decimals > 0 ? x * unit : x / unit;
    if (!(std::abs(scaled) < 1 / std::numeric_limits<T>::epsilon())) return x;
    const T whole = Math<T>::Nearest(scaled);
    return whole == 0 ? whole : (decimals > 0 ? whole / unit : whole * unit);
  }
};

struct Sign : Functor<kReals, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    if constexpr (std::unsigned_integral<T>) {
      return x > 0 ? 1 : 0;
    } else {
      return x > T{} ? Constant<T>(1) : (x < T{} ? Constant<T>(-1) : x);
    }
  }
};

struct Square : Functor<kNumbers, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return static_cast<T>(Wrapping(x) * Wrapping(x));
  }
};

struct Reciprocal : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Constant<T>(1) / x;
  }
};

struct Log1p : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Log1p(x);
  }
};

struct Expm1 : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Expm1(x);
  }
};

struct Erf : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Erf(x);
  }
};

/// Of x plus `kQuarters` right angles: 0 gives the sine, and 1 the cosine.
template <int kQuarters>
struct Sine : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Sine(x, kQuarters);
  }
};

struct IsNanTest : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static auto Apply(T x) {
    return IsNan(x);
  }
};

template <class Comparison>
struct BesideInfinity : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static auto Apply(T x) {
    return Comparison{}(Math<T>::Abs(x), Constant<T>(INFINITY));
  }
};

struct SquareGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return grad * Conjugate(x + x);
  }
};

struct ReciprocalGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return -grad * Conjugate(out) * Conjugate(out);
  }
};

struct Log1pGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return grad / (x + Constant<T>(1));
  }
};

struct Expm1Grad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return grad * (out + Constant<T>(1));
  }
};

struct ErfGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return grad * Constant<T>(1.1283791670955126) * Math<T>::Exp(-x * x);  // 2 / sqrt(pi)
  }
};

template <int kQuarters>
struct SineGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return grad * Math<T>::Sine(x, kQuarters + 1);
  }
};

template <class Visit>
void ListMathOps(const Visit& visit) {
  visit(Entry<RoundToward<-1>>("floor"));
  visit(Entry<RoundToward<1>>("ceil"));
  visit(Entry<RoundToward<0>>({.op = "round", .flag = "decimals", .when = false}));
  visit(Entry<RoundToDecimals>({"round", {"decimals"}, "decimals"}));
  visit(Entry<Sign>("sign"));
  visit(Entry<Square>("square"));
  visit(Entry<Reciprocal>("reciprocal"));
  visit(Entry<Log1p>("log1p"));
  visit(Entry<Expm1>("expm1"));
  visit(Entry<Erf>("erf"));
  visit(Entry<Sine<0>>("sin"));
  visit(Entry<Sine<1>>("cos"));
  visit(Entry<IsNanTest>("isnan"));
  visit(Entry<BesideInfinity<std::equal_to<>>>("isinf"));
  visit(Entry<BesideInfinity<std::less<>>>("isfinite"));

  for (const char* op : {"floor_grad", "ceil_grad", "round_grad", "sign_grad"})
    visit(Entry<ZeroGrad<0>>(op));
  visit(Entry<SquareGrad>("square_grad"));
  visit(Entry<ReciprocalGrad>("reciprocal_grad"));
  visit(Entry<Log1pGrad>("log1p_grad"));
  visit(Entry<Expm1Grad>("expm1_grad"));
  visit(Entry<ErfGrad>("erf_grad"));
  visit(Entry<SineGrad<0>>("sin_grad"));
  visit(Entry<SineGrad<1>>("cos_grad"));
}

}  // namespace phi::inline v1::functors
