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
  PHI_INLINE static Vec Abs(Vec x) { return cpu::packet::pabs<cpu::Packet>(x); }
  PHI_INLINE static Vec Sqrt(Vec x) { return cpu::packet::psqrt<cpu::Packet>(x); }

  PHI_INLINE static Vec Exp(Vec x) {
    x = Clamp(x, -104, 89);
    const Vec shifted = MultiplyAdd(x, Constant(std::numbers::log2e), Constant(kRounder));
    const Vec whole = shifted - Constant(kRounder);
    // ln 2 in two parts, the first short enough for its product to be exact.
    const Vec rest = MultiplyAdd(whole, Constant(kShortLn2 - std::numbers::ln2),
                                 MultiplyAdd(whole, Constant(-kShortLn2), x));
    return ScaledExp(rest, shifted);
  }

  PHI_INLINE static Vec Exp2(Vec x) {
    x = Clamp(x, -151, 129);
    const Vec shifted = x + Constant(kRounder);
    return ScaledExp((x - (shifted - Constant(kRounder))) * Constant(std::numbers::ln2), shifted);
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
    const auto sign = std::bit_cast<cpu::BitVec>(x) & 0x80000000U;
    return std::bit_cast<Vec>(
        std::bit_cast<cpu::BitVec>(magnitude <= Constant(0.625) ? near_zero : far) | sign);
  }

 private:
  // Adding this leaves a float's nearest integer in its low bits.
  static constexpr double kRounder = 0x1.8p23;
  static constexpr double kShortLn2 = 0x1.62e4p-1;

  PHI_INLINE static Vec Clamp(Vec x, double low, double high) {
    x = Constant(low) > x ? Constant(low) : x;
    return Constant(high) < x ? Constant(high) : x;
  }

  // exp(rest) * 2^n, for |rest| <= ln(2) / 2 and `shifted` = n + kRounder. The power comes as two
  // factors, so that it can underflow gradually and overflow.
  PHI_INLINE static Vec ScaledExp(Vec rest, Vec shifted) {
    const Vec curve =
        Polynomial(rest, 0.50000001, 0.166665188, 0.0416662056, 0.00836890154, 0.00139505084);
    const Vec fraction = MultiplyAdd(rest * rest, curve, rest) + Constant(1);
    const auto biased = std::bit_cast<cpu::BitVec>(shifted) -
                        (std::bit_cast<cpu::BitVec>(Constant(kRounder)) - 2 * 127);
    const cpu::BitVec half = biased >> 1;
    return fraction * std::bit_cast<Vec>(half << 23) * std::bit_cast<Vec>((biased - half) << 23);
  }
};

}  // namespace phi::inline v1
