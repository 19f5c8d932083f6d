// Vector forms of functors that are written for scalars.
//
// Each computes the lanes that it can, and takes the rest from the scalar form. Which those are
// depends only on a lane's own values, so an element's bits do not depend on its neighbours.
#pragma once

#include "phi/kernels/common/elementwise/binary_grad_functors.h"
#include "phi/kernels/cpu/vec/math.h"

namespace phi::inline v1::cpu {

template <class F, class... Vecs>
[[gnu::noinline]] Vec ApplyToLanes(Vecs... arguments) {
  Vec result = {};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = F::Apply(arguments[lane]...);
  return result;
}

template <class F, class... Vecs>
PHI_INLINE Vec ApplyScalarFunctor(F /*functor*/, Vecs... arguments) {
  return ApplyToLanes<F>(arguments...);
}

template <class F>
PHI_INLINE Vec OrByLanes(IntVec is_done, Vec results, Vec x, Vec y) {
  return isa::Any(~is_done) ? (is_done ? results : ApplyToLanes<F>(x, y)) : results;
}

/// For magnitudes below 2^31.
PHI_INLINE Vec Truncated(Vec x) {
  return __builtin_convertvector(__builtin_convertvector(x, IntVec), Vec);
}

/// 2^(y log2 x). That product may be as large as 150, so it needs the digits of a double.
[[gnu::noinline]] inline Vec GeneralPower(Vec x, Vec y) {
  using Doubles [[gnu::vector_size(2 * sizeof(Vec))]] = double;
  using Limits = std::numeric_limits<float>;
  using Vectors = Math<Vec>;
  const auto within = [](Vec value, float bound) {
    return value > bound ? bound : (value > -bound ? value : -bound);
  };
  // The mantissa is from sqrt(1/2) to sqrt(2), where the series of its logarithm is short.
  const Vec magnitude = Vectors::Abs(x);
  const auto bits = std::bit_cast<IntVec>(magnitude);
  const IntVec exponent = (bits - std::bit_cast<int>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const auto mantissa =
      __builtin_convertvector(std::bit_cast<Vec>(bits - (exponent << 23)), Doubles);
  const Doubles ratio = (mantissa - 1) / (mantissa + 1);
  const Doubles square = ratio * ratio;
  const Doubles fourth = square * square;
  // Two terms at a time shorten the chain of waits.
  constexpr double kScale = 2 * std::numbers::log2e;
  Doubles series = kScale / 9 + kScale / 11 * square;
  for (const int odd : {5, 1})
    series = series * fourth + (kScale / odd + kScale / (odd + 2) * square);
  const Vec octaves = x == 0 ? -Limits::infinity() : __builtin_convertvector(exponent, Vec);
  const Doubles log = __builtin_convertvector(y, Doubles) *
                      (ratio * series + __builtin_convertvector(octaves, Doubles));
  const Vec whole = Vectors::Nearest(within(__builtin_convertvector(log, Vec), 200));
  const Vec rest = __builtin_convertvector(log - __builtin_convertvector(whole, Doubles), Vec);
  Vec power = isa::Ldexp(Vectors::Exp2(within(rest, 1)), whole);

  const IntVec is_whole = Vectors::Nearest(y) == y;
  power = is_whole & (Vectors::Nearest(y / 2) != y / 2) ? Vectors::WithSignOf(x, power) : power;
  power = ~is_whole & (x < 0) ? Limits::quiet_NaN() : power;
  const IntVec is_ordinary = ((magnitude >= Limits::min()) | (x == 0)) &
                             (magnitude <= Limits::max()) & (Vectors::Abs(y) <= Limits::max());
  return OrByLanes<functors::Pow>(is_ordinary, y == 0 ? 1 : power, x, y);
}

/// The exponents that models use need no logarithm.
PHI_INLINE Vec ApplyScalarFunctor(functors::Pow /*functor*/, Vec x, Vec y) {
  const Vec results = y == 3 ? x * x * x : x * x;
  const IntVec is_done = (y == 2) | (y == 3);
  if (!isa::Any(~is_done)) return results;
  if (!isa::Any(y != -1)) return 1 / x;
  const IntVec inverts = (y == -1) | (y == -0.5F);
  const IntVec roots =
      (Math<Vec>::Abs(y) == 0.5F) & ~(x <= -std::numeric_limits<float>::infinity());
  // The power of -0 is +0.
  Vec base = isa::Any(roots) ? (roots ? Math<Vec>::Sqrt(x + 0.0F) : x) : x;
  if (isa::Any(inverts)) base = inverts ? 1 / base : base;
  const IntVec is_general = ~(is_done | roots | (y == -1) | (y == 1));
  if (isa::Any(is_general)) base = is_general ? GeneralPower(x, y) : base;
  return is_done ? results : base;
}

PHI_INLINE Vec ApplyScalarFunctor(functors::BaseGrad /*functor*/, Vec x, Vec y, Vec grad) {
  return y == 0 ? 0 : grad * (y * ApplyScalarFunctor(functors::Pow(), x, y - 1));
}

PHI_INLINE Vec ApplyScalarFunctor(functors::ExponentGrad /*functor*/, Vec x, Vec y, Vec grad) {
  return x == 0 ? 0 : grad * (Math<Vec>::Log(x) * ApplyScalarFunctor(functors::Pow(), x, y));
}

/// fmod, with the sign of x. A fused multiply-add gives it exactly while the quotient is exact.
struct Modulus {
  PHI_INLINE Modulus(Vec x, Vec y) {
    const Vec quotient = x / y;
    is_exact = isa::kFusesMultiplyAdd ? (Math<Vec>::Abs(quotient) < 0x1p22F) &
                                            (Math<Vec>::Abs(y) <= std::numeric_limits<float>::max())
                                      : IntVec{};
    rest = MultiplyAdd(-Truncated(is_exact ? quotient : Vec{}), y, x);
    // The quotient may have rounded up to a whole number.
    rest = (rest != 0) & ((rest < 0) != (x < 0)) ? rest + Math<Vec>::WithSignOf(x, y) : rest;
    wraps = (rest != 0) & ((rest > 0) != (y > 0));
  }

  IntVec is_exact;
  Vec rest;
  /// It is on the other side of zero from y.
  IntVec wraps;
};

PHI_INLINE Vec ApplyScalarFunctor(functors::Remainder /*functor*/, Vec x, Vec y) {
  const Modulus modulus(x, y);
  return OrByLanes<functors::Remainder>(
      modulus.is_exact, Math<Vec>::WithSignOf(y, modulus.wraps ? modulus.rest + y : modulus.rest),
      x, y);
}

PHI_INLINE Vec ApplyScalarFunctor(functors::FloorDivide /*functor*/, Vec x, Vec y) {
  const Modulus modulus(x, y);
  // Adding and taking away this much rounds to the nearest whole number.
  constexpr float kRounder = 0x1.8p23F;
  const Vec whole = ((x - modulus.rest) / y + kRounder) - kRounder;
  const Vec floor = modulus.wraps ? whole - 1 : whole;
  const IntVec is_moderate = Math<Vec>::Abs(whole) < 0x1p20F;
  return OrByLanes<functors::FloorDivide>(modulus.is_exact & is_moderate,
                                          Math<Vec>::WithSignOf(x / y, floor), x, y);
}

PHI_INLINE Vec ApplyScalarFunctor(functors::ModulusGrad /*functor*/, Vec x, Vec y, Vec grad) {
  return -grad * ApplyScalarFunctor(functors::FloorDivide(), x, y);
}

/// Folds the angle to within pi / 8 of zero, where the arctangent's own series is short.
PHI_INLINE Vec ApplyScalarFunctor(functors::Atan2 /*functor*/, Vec x, Vec y) {
  constexpr auto kPi = std::numbers::pi_v<float>;
  const Vec rise = Math<Vec>::Abs(x);
  const Vec run = Math<Vec>::Abs(y);
  const IntVec is_steep = rise > run;
  const Vec small = is_steep ? run : rise;
  const Vec large = is_steep ? rise : run;
  const IntVec is_diagonal = small > large * (std::numbers::sqrt2_v<float> - 1);
  const Vec t = (is_diagonal ? small - large : small) / (is_diagonal ? small + large : large);
  const Vec square = t * t;
  Vec angle = MultiplyAdd(t * square,
                          Polynomial(square, -1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11,
                                     1.0 / 13, -1.0 / 15, 1.0 / 17),
                          t);
  angle = is_diagonal ? angle + kPi / 4 : angle;
  angle = is_steep ? kPi / 2 - angle : angle;
  angle = std::bit_cast<IntVec>(y) < 0 ? kPi - angle : angle;
  const IntVec is_ordinary =
      (large > 0x1p-100F) & (rise + run <= std::numeric_limits<float>::max());
  return OrByLanes<functors::Atan2>(is_ordinary, Math<Vec>::WithSignOf(x, angle), x, y);
}

}  // namespace phi::inline v1::cpu
