// The functors' primitives on vectors, right for subnormals and infinities in every Eigen version.
#pragma once

#include <limits>
#include <numbers>

#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1 {

template <>
struct Math<cpu::Vec> {
  using Vec = cpu::Vec;
  static constexpr bool kSinglePrecision = true;

  PHI_INLINE static Vec Constant(double value) { return cpu::Broadcast(static_cast<float>(value)); }
  PHI_INLINE static Vec MultiplyAdd(Vec a, Vec b, Vec c) { return cpu::MultiplyAdd(a, b, c); }
  PHI_INLINE static Vec Multiply(Vec a, Vec b) { return a * b; }
  PHI_INLINE static Vec Abs(Vec x) { return cpu::packet::pabs<cpu::Packet>(x); }
  PHI_INLINE static Vec Sqrt(Vec x) { return cpu::packet::psqrt<cpu::Packet>(x); }

  PHI_INLINE static Vec Exp(Vec x) {
    x = Clamp(x, -104, 89);
    const Vec whole =
        MultiplyAdd(x, Constant(std::numbers::log2e), Constant(kRounder)) - Constant(kRounder);
    return ScaledExp(LessLn2Times(x, whole), whole);
  }

  /// exp(x) + `addend`, for x from -87 to 88, where the power of two is a normal number.
  PHI_INLINE static Vec ModerateExpPlus(Vec x, double addend) {
    const Vec shifted = MultiplyAdd(x, Constant(std::numbers::log2e), Constant(kBiasedRounder));
    const Vec power = PowerOfTwo(shifted);
    return MultiplyAdd(SmallExpm1(LessLn2Times(x, shifted - Constant(kBiasedRounder))), power,
                       power + Constant(addend));
  }

  PHI_INLINE static Vec Expm1(Vec x) {
    // Past 16 the 1 no longer counts, and below -18 nothing else does.
    const Vec result = ModerateExpPlus(Clamp(x, -18, 17), -1);
    const cpu::IntVec is_large = x > Constant(17);
    return WithSignOf(x, cpu::isa::Any(is_large) ? (is_large ? Exp(x) : result) : result);
  }

  /// For x up to 127. A subnormal result may be 0.
  PHI_INLINE static Vec Exp2(Vec x) {
    x = AtLeast(x, Bound(-127));
    const Vec shifted = x + Constant(kBiasedRounder);
    const Vec rest = x - (shifted - Constant(kBiasedRounder));
    return PowerOfTwo(shifted) * Polynomial(rest, 1, 0.693147203, 0.240226479, 0.0555033247,
                                            0.00961843736, 0.00133988744, 0.000153533618);
  }

  PHI_INLINE static Vec Log(Vec x) {
    const auto subnormal = x < Constant(std::numeric_limits<float>::min());
    const Vec log = cpu::packet::plog<cpu::Packet>(subnormal ? x * Constant(0x1p24) : x);
    return subnormal ? log - Constant(24 * std::numbers::ln2) : log;
  }

  PHI_INLINE static Vec Tanh(Vec x) {
    const Vec magnitude = Abs(x);
    const Vec square = x * x;
    const Vec near_zero = MultiplyAdd(
        magnitude * square,
        Polynomial(square, -0.33333284, 0.133314937, -0.0537436627, 0.0206510497, -0.00571750227),
        magnitude);
    const Vec far = Constant(1) - Constant(2) / (Exp(magnitude + magnitude) + Constant(1));
    return WithSignOf(x, magnitude <= Constant(0.625) ? near_zero : far);
  }

  PHI_INLINE static Vec Log1p(Vec x) {
    const Vec sum = x + Constant(1);
    // What the sum's rounding lost, to the first order. It is NaN at the two infinite results.
    const Vec lost = (x - (sum - Constant(1))) / sum;
    return sum == Constant(1) ? x : Log(sum) + (IsNan(lost) ? Vec{} : lost);
  }

  // Minimax fits: of erf(x) / x up to 1, and of log2(1 - erf(x)) up to 4, where erf rounds to 1.
  PHI_INLINE static Vec Erf(Vec x) {
    const Vec magnitude = AtMost(Abs(x), Bound(4));
    const Vec near_zero =
        MultiplyAdd(magnitude,
                    Polynomial(magnitude * magnitude, 0.128379166, -0.376126271, 0.112836002,
                               -0.0268544446, 0.00518953534, -0.000802084128, 7.88911954e-05),
                    magnitude);
    const Vec tail = Exp2(Polynomial(magnitude, -0.00105815565, -1.62369546, -0.924644838,
                                     -0.145198087, 0.0297647308, -0.00380743463, 0.00022252375));
    return WithSignOf(x, magnitude > Constant(1) ? Constant(1) - tail : near_zero);
  }

  PHI_INLINE static Vec Nearest(Vec x) {
    // From here on, every float is whole.
    const Vec whole = Constant(0x1p23);
    return Abs(x) < whole ? WithSignOf(x, (Abs(x) + whole) - whole) : x;
  }

  // Takes out the nearest multiple of pi / 2, which comes in three parts. That needs fused
  // products, and a multiple that is not too large; the library has the other lanes.
  PHI_INLINE static Vec Sine(Vec x, int quarters) {
    constexpr float kHigh = std::numbers::pi / 2;
    constexpr float kMiddle = std::numbers::pi_v<long double> / 2 - kHigh;
    constexpr float kLow = std::numbers::pi_v<long double> / 2 - kHigh - kMiddle;
    const Vec shifted = MultiplyAdd(x, Constant(2 / std::numbers::pi), Constant(kRounder));
    const Vec whole = shifted - Constant(kRounder);
    Vec rest = x;
    for (const float part : {kHigh, kMiddle, kLow})
      rest = MultiplyAdd(whole, Constant(-part), rest);
    const Vec square = rest * rest;
    const Vec sine = rest * Polynomial(square, 1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880);
    const Vec cosine =
        Polynomial(square, 1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800);
    const auto quadrant = std::bit_cast<cpu::IntVec>(shifted) + quarters;
    Vec result = (quadrant & 1) != 0 ? cosine : (x == 0 ? x : sine);
    result = (quadrant & 2) != 0 ? -result : result;
    const cpu::IntVec is_other = ~(Abs(x) < Constant(cpu::isa::kFusesMultiplyAdd ? 1e5 : 0.75));
    return cpu::isa::Any(is_other) ? SineOfLanes(is_other, x, quarters, result) : result;
  }

  PHI_INLINE static Vec WithSignOf(Vec sign, Vec magnitude) {
    return std::bit_cast<Vec>((std::bit_cast<cpu::BitVec>(sign) & 0x80000000U) |
                              std::bit_cast<cpu::BitVec>(Abs(magnitude)));
  }

 private:
  // Adding this leaves a float's nearest integer in its low bits.
  static constexpr double kRounder = 0x1.8p23;
  // This leaves the exponent of that power of two, which PowerOfTwo moves into its place.
  static constexpr double kBiasedRounder = kRounder + 127;
  static constexpr double kShortLn2 = 0x1.62e4p-1;

  // GCC compares and blends with a bound that it knows, and takes one instruction otherwise.
  PHI_INLINE static Vec Bound(double value) {
    Vec bound = Constant(value);
    cpu::isa::KeepInRegister(bound);
    return bound;
  }
  // NaN passes through.
  PHI_INLINE static Vec AtLeast(Vec x, Vec low) { return low > x ? low : x; }
  PHI_INLINE static Vec AtMost(Vec x, Vec high) { return high < x ? high : x; }
  PHI_INLINE static Vec Clamp(Vec x, double low, double high) {
    return AtMost(AtLeast(x, Bound(low)), Bound(high));
  }

  PHI_INLINE static Vec PowerOfTwo(Vec shifted) {
    return std::bit_cast<Vec>(std::bit_cast<cpu::BitVec>(shifted) << 23);
  }

  [[gnu::noinline]] static Vec SineOfLanes(cpu::IntVec which, Vec x, int quarters, Vec others) {
    for (int lane = 0; lane < cpu::kLanes; ++lane) {
      if (which[lane] != 0) others[lane] = Math<float>::Sine(x[lane], quarters);
    }
    return others;
  }

  // ln 2 comes in two parts, the first short enough for its product to be exact.
  PHI_INLINE static Vec LessLn2Times(Vec x, Vec whole) {
    return MultiplyAdd(whole, Constant(kShortLn2 - std::numbers::ln2),
                       MultiplyAdd(whole, Constant(-kShortLn2), x));
  }

  // For |x| <= ln(2) / 2.
  PHI_INLINE static Vec SmallExpm1(Vec x) {
    return MultiplyAdd(
        x * x, Polynomial(x, 0.50000001, 0.166665188, 0.0416662056, 0.00836890154, 0.00139505084),
        x);
  }

  // exp(rest) * 2^whole, for a small `rest`.
  PHI_INLINE static Vec ScaledExp(Vec rest, Vec whole) {
    return cpu::isa::Ldexp(SmallExpm1(rest) + Constant(1), whole);
  }
};

/// The plain formula takes half the instructions, and serves until exp(-x) would overflow.
template <>
PHI_INLINE cpu::Vec WeightedSigmoid(cpu::Vec weight, cpu::Vec x) {
  using Vectors = Math<cpu::Vec>;
  const cpu::Vec plain = weight / Vectors::ModerateExpPlus(-x, 1);
  if (!cpu::isa::Any(Vectors::Abs(x) > 80)) [[likely]]
    return plain;
  const cpu::Vec tiny = weight * Vectors::Exp(x + 32) / 7.8962960182680695e13F;  // exp(32)
  return x < -80 ? tiny : (x > 80 ? weight : plain);
}

}  // namespace phi::inline v1
