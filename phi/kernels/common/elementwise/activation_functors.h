// The activations that no epilogue applies, with their gradients.
#pragma once

#include "phi/kernels/common/elementwise/unary_grad_functors.h"

namespace phi::inline v1::functors {

struct Softplus : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T beta, T threshold) {
    const T scaled = x * beta;
    const T tail = Math<T>::Log1p(Math<T>::Exp(-Math<T>::Abs(scaled)));
    return scaled > threshold ? x : (Relu::Apply(scaled) + tail) / beta;
  }
};

struct SoftplusGrad : Functor<kFloats, 0, 1, 2, 3> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad, T beta, T threshold) {
    return x * beta > threshold ? grad : WeightedSigmoid(grad, x * beta);
  }
};

/// tanh(softplus(x)) is n / (n + 2), where n = exp(2 * softplus(x)) - 1 needs no logarithm.
template <class T>
struct MishTerms {
  PHI_INLINE MishTerms(T x, T threshold)
      // The gate is 1 long before 20, and the square cannot overflow there.
      : clamped(x > Constant<T>(20) ? Constant<T>(20) : x),
        exp(Math<T>::Exp(clamped)),
        n(x > threshold ? exp * exp - Constant<T>(1) : exp * (exp + Constant<T>(2))) {}

  PHI_INLINE T Gate() const { return n / (n + Constant<T>(2)); }

  T clamped;
  T exp;
  T n;
};

struct Mish : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T threshold) {
    // Far below 0 the gate is exp(x), which must not be rounded to a subnormal first.
    return x < Constant<T>(-80) ? WeightedSigmoid(x, x) : x * MishTerms<T>(x, threshold).Gate();
  }
};

struct MishGrad : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad, T threshold) {
    const MishTerms<T> terms(x, threshold);
    const T one = Constant<T>(1);
    const T rest = Constant<T>(2) / (terms.n + Constant<T>(2));
    const T inner = x > threshold ? one : terms.exp / (terms.exp + one);
    return grad * (terms.Gate() + terms.clamped * inner * rest * (Constant<T>(2) - rest));
  }
};

struct Elu : Functor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T alpha) {
    return x > T{} ? x : alpha * Math<T>::Expm1(x);
  }
};

struct EluGrad : Functor<kFloats, 0, 2, 3> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad, T alpha) {
    return x > T{} ? grad : grad * alpha * Math<T>::Exp(x);
  }
};

struct Hardsigmoid : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T slope, T offset) {
    return Clip::Apply(Math<T>::MultiplyAdd(x, slope, offset), T{}, Constant<T>(1));
  }
};

struct HardsigmoidGrad : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T out, T grad, T slope) {
    return (out > T{} && out < Constant<T>(1)) ? grad * slope : T{};
  }
};

struct PreluGrad : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T alpha, T grad) {
    return LeakyReluGrad::Apply(x, grad, alpha);
  }
};

struct PreluAlphaGrad : Functor<kFloats, 0, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return x > T{} ? T{} : x * grad;
  }
};

template <class Visit>
void ListActivationOps(const Visit& visit) {
  visit(Entry<Softplus>({"softplus", {"beta", "threshold"}}));
  visit(Entry<SoftplusGrad>({"softplus_grad", {"beta", "threshold"}}));
  visit(Entry<Mish>({"mish", {"threshold"}}));
  visit(Entry<MishGrad>({"mish_grad", {"threshold"}}));
  visit(Entry<Elu>({"elu", {"alpha"}}));
  visit(Entry<EluGrad>({"elu_grad", {"alpha"}}));
  visit(Entry<Relu6>("relu6"));
  visit(Entry<Relu6Grad>("relu6_grad"));
  visit(Entry<Hardsigmoid>({"hardsigmoid", {"slope", "offset"}}));
  visit(Entry<HardsigmoidGrad>({"hardsigmoid_grad", {"slope"}}));
  visit(Entry<LeakyRelu>({.op = "prelu", .places_slopes = true}));
  visit(Entry<PreluGrad, PreluAlphaGrad>({.op = "prelu_grad", .places_slopes = true}));
}

}  // namespace phi::inline v1::functors
