// Binary arithmetic.
#pragma once

#include "phi/kernels/common/elementwise/functor.h"

namespace phi::inline v1::functors {

struct Add : Functor<kEveryDType, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return static_cast<T>(Wrapping(x) + Wrapping(y));
  }
};

struct Subtract : Functor<kNumbers, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return static_cast<T>(Wrapping(x) - Wrapping(y));
  }
};

struct Multiply : Functor<kEveryDType, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return Convert<T>(Wrapping(x) * Wrapping(y));
  }
};

struct Divide : Functor<kInexact, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return x / y;
  }
};

struct Remainder : ScalarFunctor<kReals, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    T rest;
    if constexpr (std::floating_point<T>) {
      rest = std::fmod(x, y);
      if (rest == 0) return std::copysign(T{0}, y);
    } else {
      if (y == 0 || (std::signed_integral<T> && y == static_cast<T>(-1))) return 0;
      rest = static_cast<T>(x % y);
    }
    return rest != 0 && (rest > 0) != (y > 0) ? static_cast<T>(rest + y) : rest;
  }
};

struct FloorDivide : ScalarFunctor<kReals, 0, 1> {
  template <std::integral T>
  PHI_INLINE static T Apply(T x, T y) {
    if (y == 0) return 0;
    if (std::signed_integral<T> && y == static_cast<T>(-1)) return static_cast<T>(0 - Wrapping(x));
    return static_cast<T>(x / y - (x % y != 0 && (x > 0) != (y > 0) ? 1 : 0));
  }

  // From the exact remainder, since x / y can round up to a whole number.
  template <std::floating_point T>
  PHI_INLINE static T Apply(T x, T y) {
    if (y == 0) return x / y;
    const T rest = std::fmod(x, y);
    const T quotient = (x - rest) / y - (rest != 0 && (rest > 0) != (y > 0) ? 1 : 0);
    if (quotient == 0) return std::copysign(T{0}, x / y);
    const T whole = std::floor(quotient);
    return quotient - whole > T{0.5} ? whole + 1 : whole;
  }
};

struct Pow : ScalarFunctor<kNumbers, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    if constexpr (std::integral<T>) {
      if constexpr (std::signed_integral<T>) {
        if (y < 0 && x != 1 && x != -1) return 0;
      }
      // For 1 and -1, a negative exponent's lowest bit is all that counts.
      decltype(Wrapping(x)) power = 1;
      auto square = Wrapping(x);
      for (auto bits = Wrapping(y); bits != 0; bits >>= 1, square *= square) {
        if ((bits & 1) != 0) power *= square;
      }
      return static_cast<T>(power);
    } else {
      return Math<T>::Pow(x, y);
    }
  }
};

struct Maximum : Functor<kOrdered, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return (x > y || IsNan(x)) ? x : y;
  }
};

struct Minimum : Functor<kOrdered, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return (x < y || IsNan(x)) ? x : y;
  }
};

struct Fmax : Functor<kOrdered, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return (x >= y || IsNan(y)) ? x : y;
  }
};

struct Fmin : Functor<kOrdered, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return (x <= y || IsNan(y)) ? x : y;
  }
};

struct Heaviside : Functor<kReals, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return x == T{} ? y : (x > T{} ? Constant<T>(1) : T{});
  }
};

struct Atan2 : ScalarFunctor<kFloats, 0, 1> {
  template <class T>
  PHI_INLINE static T Apply(T x, T y) {
    return std::atan2(x, y);
  }
};

template <class Visit>
void ListArithmeticOps(const Visit& visit) {
  visit(Entry<Add>("add"));
  visit(Entry<Subtract>("subtract"));
  visit(Entry<Multiply>("multiply"));
  visit(Entry<Divide>("divide"));
  visit(Entry<FloorDivide>("floor_divide"));
  visit(Entry<Remainder>("remainder"));
  visit(Entry<Pow>("elementwise_pow"));
  visit(Entry<Maximum>("maximum"));
  visit(Entry<Minimum>("minimum"));
  visit(Entry<Fmax>("fmax"));
  visit(Entry<Fmin>("fmin"));
  visit(Entry<Heaviside>("heaviside"));
  visit(Entry<Atan2>("atan2"));
}

}  // namespace phi::inline v1::functors
