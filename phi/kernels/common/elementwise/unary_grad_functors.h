// Gradients of unary ops. For complex numbers they are conjugated, as in Paddle and PyTorch.
#pragma once

#include "phi/kernels/common/elementwise/unary_functors.h"

namespace phi::inline v1::functors {

/// Argument `kGrad` times the conjugate of argument `kFactor`.
template <int kFactor, int kGrad>
struct TimesConjugate : Functor<kInexact, kFactor, kGrad> {
  template <class T>
  PHI_INLINE static T Apply(T factor, T grad) {
    return grad * Conjugate(factor);
  }
};

template <int kDivisor, int kGrad>
struct OverConjugate : Functor<kInexact, kDivisor, kGrad> {
  template <class T>
  PHI_INLINE static T Apply(T divisor, T grad) {
    return grad / Conjugate(divisor);
  }
};

/// Of a step function. It has the shape of argument `kIndex`.
template <int kIndex>
struct ZeroGrad : Functor<kFloats, kIndex> {
  template <class T>
  PHI_INLINE static T Apply(T /*any*/) {
    return T{};
  }
};

struct ClipGrad : Functor<kFloats, 0, 1, 2, 3> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad, T low, T high) {
    return (x >= low && x <= high) ? grad : T{};
  }
};

struct AbsGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    if constexpr (kIsComplex<T>) {
      const auto modulus = Math<T>::Abs(x);
      return modulus == 0 ? T{} : T{grad.re * (x.re / modulus), grad.re * (x.im / modulus)};
    } else {
      return x > T{} ? grad : (x < T{} ? -grad : x);
    }
  }
};

struct SqrtGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return Constant<T>(0.5) * grad / Conjugate(out);
  }
};

struct RsqrtGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return Constant<T>(-0.5) * grad * Conjugate(out * out * out);
  }
};

struct ReluGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return out > T{} ? grad : T{};
  }
};

struct Relu6Grad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return (out > T{} && out < Constant<T>(6)) ? grad : T{};
  }
};

struct LeakyReluGrad : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad, T slope) {
    return x > T{} ? grad : grad * slope;
  }
};

struct SigmoidGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return grad * Conjugate(out * (Constant<T>(1) - out));
  }
};

struct TanhGrad : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad) {
    return grad * Conjugate(Constant<T>(1) - out * out);
  }
};

/// The derivative of x * sigmoid(u), given x times the derivative of u.
template <class T>
PHI_INLINE T GatedSlope(T u, T x_times_u_slope) {
  const T gate = Sigmoid::Apply(u);
  return gate + gate * (Constant<T>(1) - gate) * x_times_u_slope;
}

struct SiluGrad : Functor<kInexact, 0, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return grad * Conjugate(GatedSlope(x, x));
  }
};

struct GeluGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    const T density = Constant<T>(0.39894228040143268) * Math<T>::Exp(Constant<T>(-0.5) * x * x);
    return grad * (NormalCdf(x) + x * density);
  }
};

struct TanhGeluGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    // The slope is flat long before 1000, and the cube cannot overflow there.
    x = Clip::Apply(x, Constant<T>(-1000), Constant<T>(1000));
    return grad * GatedSlope(TanhGelu::Logit(x),
                             x * Polynomial(x * x, TanhGelu::kLinear, 3 * TanhGelu::kCubic));
  }
};

struct HardswishGrad : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return x <= Constant<T>(-3) ? T{}
                                : (x >= Constant<T>(3) ? grad : grad * Polynomial(x, 0.5, 1.0 / 3));
  }
};

/// Calls `visit` with the gradient of `activation`, as a function of its input and out_grad. If
/// `from_output`, it takes the activation's output, which must then determine the slope.
template <class T, class Visit>
PHI_INLINE void VisitActivationGrad(Activation activation, T slope, bool from_output,
                                    const Visit& visit) {
  switch (activation) {
    case Activation::kIdentity:
      return;
    case Activation::kRelu:
      return visit([](T x, T grad) { return ReluGrad::Apply(x, grad); });
    case Activation::kRelu6:
      return visit([](T x, T grad) { return Relu6Grad::Apply(x, grad); });
    case Activation::kLeakyRelu:
      return visit([slope](T x, T grad) { return LeakyReluGrad::Apply(x, grad, slope); });
    case Activation::kSigmoid:
      return visit([from_output](T x, T grad) {
        return SigmoidGrad::Apply(from_output ? x : Sigmoid::Apply(x), grad);
      });
    case Activation::kTanh:
      return visit([from_output](T x, T grad) {
        return TanhGrad::Apply(from_output ? x : Tanh::Apply(x), grad);
      });
    case Activation::kSilu:
      return visit([](T x, T grad) { return SiluGrad::Apply(x, grad); });
    case Activation::kGelu:
      return visit([](T x, T grad) { return GeluGrad::Apply(x, grad); });
    case Activation::kHardswish:
      return visit([](T x, T grad) { return HardswishGrad::Apply(x, grad); });
  }
}

template <class Visit>
void ListUnaryGradOps(const Visit& visit) {
  visit(Entry<TimesConjugate<1, 0>>({"scale_grad", {"scale"}}));
  visit(Entry<ClipGrad>({"clip_grad", {"min", "max"}}));
  visit(Entry<AbsGrad>("abs_grad"));
  visit(Entry<TimesConjugate<0, 1>>("exp_grad"));
  visit(Entry<OverConjugate<0, 1>>("log_grad"));
  visit(Entry<SqrtGrad>("sqrt_grad"));
  visit(Entry<RsqrtGrad>("rsqrt_grad"));
  visit(Entry<ReluGrad>("relu_grad"));
  visit(Entry<LeakyReluGrad>({"leaky_relu_grad", {"negative_slope"}}));
  visit(Entry<SigmoidGrad>("sigmoid_grad"));
  visit(Entry<TanhGrad>("tanh_grad"));
  visit(Entry<SiluGrad>("silu_grad"));
  visit(Entry<GeluGrad>({.op = "gelu_grad", .flag = "approximate", .when = false}));
  visit(Entry<TanhGeluGrad>({.op = "gelu_grad", .flag = "approximate"}));
  visit(Entry<HardswishGrad>("hardswish_grad"));
}

}  // namespace phi::inline v1::functors
