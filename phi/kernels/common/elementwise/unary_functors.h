// Unary ops and activations.
#pragma once

#include "phi/core/activation.h"
#include "phi/kernels/common/elementwise/functor.h"

namespace phi::inline v1::functors {

/// Argument `kIndex`, unchanged.
template <int kIndex>
struct Copy : Functor<kEveryDType, kIndex> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return x;
  }
};

struct ScaleThenShift : Functor<kNumbers, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T scale, T bias) {
    return static_cast<T>(Wrapping(x) * Wrapping(scale) + Wrapping(bias));
  }
};

struct ShiftThenScale : Functor<kNumbers, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T scale, T bias) {
    return static_cast<T>((Wrapping(x) + Wrapping(bias)) * Wrapping(scale));
  }
};

struct Clip : Functor<kReals, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T low, T high) {
    return x < low ? low : (x > high ? high : x);
  }
};

struct Abs : Functor<kNumbers, 0> {
  template <class T>
  PHI_INLINE static auto Apply(T x) {
    if constexpr (std::integral<T>) {
      return x > 0 ? x : static_cast<T>(0 - Wrapping(x));
    } else {
      return Math<T>::Abs(x);
    }
  }
};

struct Exp : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Exp(x);
  }
};

struct Log : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Log(x);
  }
};

struct Sqrt : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Sqrt(x);
  }
};

struct Rsqrt : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Constant<T>(1) / Math<T>::Sqrt(x);
  }
};

struct Relu : Functor<kReals, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return x <= T{} ? T{} : x;
  }
};

struct Relu6 : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Clip::Apply(x, T{}, Constant<T>(6));
  }
};

struct LeakyRelu : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T slope) {
    return x > T{} ? x : x * slope;
  }
};

struct Sigmoid : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return WeightedSigmoid(Constant<T>(1), x);
  }
};

struct Tanh : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return Math<T>::Tanh(x);
  }
};

struct Silu : Functor<kInexact, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return WeightedSigmoid(x, x);
  }
};

struct Gelu : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return x * NormalCdf(x);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel for negative u.
struct TanhGelu : Functor<kFloats, 0> {
  static constexpr double kLinear = 1.5957691216057308;  // 2 * sqrt(2 / pi)
  static constexpr double kCubic = kLinear * 0.044715;

  template <class T>
  PHI_INLINE static T Logit(T x) {
    return x * Polynomial(x * x, kLinear, kCubic);
  }
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return WeightedSigmoid(x, Logit(x));
  }
};

struct Hardswish : Functor<kFloats, 0> {
  template <class T>
  PHI_INLINE static T Apply(T x) {
    return x * (Clip::Apply(x + Constant<T>(3), T{}, Constant<T>(6)) * Constant<T>(1.0 / 6));
  }
};

/// Calls `visit` with `activation` as a function of one value, so that a loop is inside the switch.
template <class T, class Visit>
PHI_INLINE void VisitActivation(Activation activation, T slope, const Visit& visit) {
  switch (activation) {
    case Activation::kIdentity:
      return;
    case Activation::kRelu:
      return visit([](T x) { return Relu::Apply(x); });
    case Activation::kRelu6:
      return visit([](T x) { return Relu6::Apply(x); });
    case Activation::kLeakyRelu:
      return visit([slope](T x) { return LeakyRelu::Apply(x, slope); });
    case Activation::kSigmoid:
      return visit([](T x) { return Sigmoid::Apply(x); });
    case Activation::kTanh:
      return visit([](T x) { return Tanh::Apply(x); });
    case Activation::kSilu:
      return visit([](T x) { return Silu::Apply(x); });
    case Activation::kGelu:
      return visit([](T x) { return Gelu::Apply(x); });
    case Activation::kHardswish:
      return visit([](T x) { return Hardswish::Apply(x); });
  }
}

template <class Visit>
void ListUnaryOps(const Visit& visit) {
  visit(Entry<ScaleThenShift>({"scale", {"scale", "bias"}, "bias_after_scale"}));
  visit(Entry<ShiftThenScale>({"scale", {"scale", "bias"}, "bias_after_scale", false}));
  visit(Entry<Clip>({.op = "clip", .constants = {"min", "max"}, .saturates = true}));
  visit(Entry<Abs>("abs"));
  visit(Entry<Exp>("exp"));
  visit(Entry<Log>("log"));
  visit(Entry<Sqrt>("sqrt"));
  visit(Entry<Rsqrt>("rsqrt"));
  visit(Entry<Relu>("relu"));
  visit(Entry<LeakyRelu>({"leaky_relu", {"negative_slope"}}));
  visit(Entry<Sigmoid>("sigmoid"));
  visit(Entry<Tanh>("tanh"));
  visit(Entry<Silu>("silu"));
  visit(Entry<Gelu>({.op = "gelu", .flag = "approximate", .when = false}));
  visit(Entry<TanhGelu>({.op = "gelu", .flag = "approximate"}));
  visit(Entry<Hardswish>("hardswish"));
}

}  // namespace phi::inline v1::functors
