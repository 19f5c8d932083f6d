// Gradients of binary ops, before they are summed over broadcast dims.
#pragma once

#include <functional>

#include "phi/kernels/common/elementwise/arithmetic_functors.h"
#include "phi/kernels/common/elementwise/unary_grad_functors.h"

namespace phi::inline v1::functors {

/// `Base` on other arguments, and for `kSet` alone.
template <class Base, DTypeSet kSet, int... kIndex>
struct On : Functor<kSet, kIndex...> {
  template <class... T>
  PHI_INLINE static auto Apply(T... arguments) {
    return Base::Apply(arguments...);
  }
};

// Unless noted, the arguments are x, y and out_grad.

struct NegatedGrad : Functor<kInexact, 2> {
  template <class T>
  PHI_INLINE static T Apply(T grad) {
    return -grad;
  }
};

/// Of x, y, out and out_grad. Dividing twice keeps y * y from underflowing.
struct DivisorGrad : Functor<kInexact, 1, 2, 3> {
  template <class T>
  PHI_INLINE static T Apply(T y, T out, T grad) {
    return -grad * Conjugate(out / y);
  }
};

struct ModulusGrad : ScalarFunctor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y, T grad) {
    return -grad * FloorDivide::Apply(x, y);
  }
};

struct BaseGrad : ScalarFunctor<kInexact, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y, T grad) {
    return y == T{} ? T{} : grad * Conjugate(y * Math<T>::Pow(x, y - Constant<T>(1)));
  }
};

struct ExponentGrad : ScalarFunctor<kInexact, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y, T grad) {
    return x == T{} ? T{} : grad * Conjugate(Math<T>::Log(x) * Math<T>::Pow(x, y));
  }
};

/// The winner takes the gradient, a tie splits it, and a NaN passes it to both.
template <class Loses, int kOwn, int kOther>
struct ExtremumGrad : Functor<kFloats, kOwn, kOther, 2> {
  template <class T>
  PHI_INLINE static T Apply(T own, T other, T grad) {
    return Loses{}(own, other) ? T{} : (own == other ? Constant<T>(0.5) * grad : grad);
  }
};

/// For fmax and fmin, where x wins a tie and a NaN y.
template <class Wins, bool kForX>
struct NumberExtremumGrad : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y, T grad) {
    return (Wins{}(x, y) || IsNan(y)) ? (kForX ? grad : T{}) : (kForX ? T{} : grad);
  }
};

struct StepValueGrad : Functor<kFloats, 0, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T grad) {
    return x == T{} ? grad : T{};
  }
};

template <bool kForX>
struct Atan2Grad : Functor<kFloats, 0, 1, 2> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y, T grad) {
    // Scaled, so that the squares neither underflow nor overflow.
    const T scale = Maximum::Apply(Math<T>::Abs(x), Math<T>::Abs(y));
    x = x / scale;
    y = y / scale;
    return grad * ((kForX ? y : -x) / (x * x + y * y) / scale);
  }
};

/// Of condition, x, y and out_grad.
template <bool kForX>
struct WhereGrad : ConditionFunctor<3> {
  static constexpr DTypeSet kDTypes = kInexact;

  template <class Condition, class T>
  PHI_INLINE static T Apply(Condition condition, T grad) {
    return condition != Condition{} ? (kForX ? grad : T{}) : (kForX ? T{} : grad);
  }
};

/// Of x, y, grad_out, grad_x_grad and grad_y_grad.
struct ProductTangent : Functor<kInexact, 0, 1, 3, 4> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y, T x_tangent, T y_tangent) {
    return x_tangent * y + x * y_tangent;
  }
};

// The next three are of y, out, grad_out, grad_x, grad_x_grad and grad_y_grad.

struct QuotientTangent : Functor<kInexact, 0, 1, 4, 5> {
  template <class T>
  PHI_INLINE static T Apply(T y, T out, T x_tangent, T y_tangent) {
    return (x_tangent - out * y_tangent) / y;
  }
};

struct DivisorDoubleGrad : Functor<kInexact, 0, 1, 2, 4, 5> {
  template <class T>
  PHI_INLINE static T Apply(T y, T out, T grad, T x_tangent, T y_tangent) {
    return DivisorGrad::Apply(y, QuotientTangent::Apply(y, out, x_tangent, y_tangent), grad);
  }
};

using QuotientDoubleGrad = On<DivisorGrad, kInexact, 0, 5, 2>;

template <class Visit>
void ListArithmeticGradOps(const Visit& visit) {
  using Grad = On<Copy<0>, kInexact, 2>;
  visit(Entry<Grad, Grad>("add_grad"));
  visit(Entry<Grad, NegatedGrad>("subtract_grad"));
  visit(Entry<TimesConjugate<1, 2>, TimesConjugate<0, 2>>("multiply_grad"));
  visit(Entry<OverConjugate<1, 3>, DivisorGrad>("divide_grad"));
  visit(Entry<On<Add, kInexact, 2, 3>>("add_double_grad"));
  visit(Entry<On<Subtract, kInexact, 2, 3>>("subtract_double_grad"));
  visit(Entry<TimesConjugate<4, 2>, TimesConjugate<3, 2>, ProductTangent>("multiply_double_grad"));
  visit(Entry<DivisorDoubleGrad, QuotientDoubleGrad, QuotientTangent>("divide_double_grad"));
}

template <class Visit>
void ListOtherBinaryGradOps(const Visit& visit) {
  visit(Entry<Copy<2>, ModulusGrad>("remainder_grad"));
  visit(Entry<BaseGrad, ExponentGrad>("elementwise_pow_grad"));
  visit(Entry<ExtremumGrad<std::less<>, 0, 1>, ExtremumGrad<std::less<>, 1, 0>>("maximum_grad"));
  visit(Entry<ExtremumGrad<std::greater<>, 0, 1>, ExtremumGrad<std::greater<>, 1, 0>>(
      "minimum_grad"));
  visit(Entry<NumberExtremumGrad<std::greater_equal<>, true>,
              NumberExtremumGrad<std::greater_equal<>, false>>("fmax_grad"));
  visit(Entry<NumberExtremumGrad<std::less_equal<>, true>,
              NumberExtremumGrad<std::less_equal<>, false>>("fmin_grad"));
  visit(Entry<ZeroGrad<2>, StepValueGrad>("heaviside_grad"));
  visit(Entry<Atan2Grad<true>, Atan2Grad<false>>("atan2_grad"));
  visit(Entry<WhereGrad<true>, WhereGrad<false>>("where_grad"));
}

}  // namespace phi::inline v1::functors
