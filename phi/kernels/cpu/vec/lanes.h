// Vectors of floats or doubles, and loads and stores of some of their lanes.
#pragma once

#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1::cpu {

template <class Real>
using VecOf = std::conditional_t<std::same_as<Real, float>, Vec, DoubleVec>;
template <class Real>
using PacketOf = typename packet::packet_traits<Real>::type;
template <class Real>
inline constexpr int kLanesOf = sizeof(Vec) / sizeof(Real);

inline constexpr std::int64_t kFloatBytes = sizeof(float);

PHI_INLINE DoubleVec Broadcast(double value) { return packet::pset1<PacketOf<double>>(value); }
PHI_INLINE DoubleVec MultiplyAdd(DoubleVec a, DoubleVec b, DoubleVec c) {
  return packet::pmadd<PacketOf<double>>(a, b, c);
}
PHI_INLINE DoubleVec Load(const double* from) { return packet::ploadu<PacketOf<double>>(from); }
PHI_INLINE void Store(double* to, DoubleVec values) {
  packet::pstoreu<double, PacketOf<double>>(to, values);
}

/// Half a vector of floats, as doubles. Wide elements load as they are.
PHI_INLINE DoubleVec LoadWide(const float* from) { return isa::LoadDoubles(from); }
PHI_INLINE DoubleVec LoadWide(const double* from) { return Load(from); }
PHI_INLINE LongVec LoadWide(const std::int64_t* from) { return LoadBits<LongVec>(from); }

/// The type that a vector holds elements of T in.
template <class T>
using LaneType = std::conditional_t<std::same_as<T, double>, double, float>;

/// Reads at most `count` elements. The other lanes are zero.
template <class T>
PHI_INLINE VecOf<LaneType<T>> LoadFirst(const T* from, std::int64_t count) {
  constexpr int kCount = kLanesOf<LaneType<T>>;
  if (count >= kCount) return Load(from);
  if constexpr (requires { isa::LoadFirst(from, count); }) return isa::LoadFirst(from, count);
  std::array<T, kCount> elements{};
  std::copy_n(from, count, elements.data());
  return Load(elements.data());
}

template <class T>
PHI_INLINE void StoreFirst(T* to, VecOf<LaneType<T>> values, std::int64_t count) {
  constexpr int kCount = kLanesOf<LaneType<T>>;
  if (count >= kCount) return Store(to, values);
  if constexpr (requires { isa::StoreFirst(to, values, count); })
    return isa::StoreFirst(to, values, count);
  std::array<T, kCount> elements;
  Store(elements.data(), values);
  std::copy_n(elements.data(), count, to);
}

/// Load, into a register. GCC would load the vector again for each product that uses it.
template <class T>
PHI_INLINE VecOf<LaneType<T>> LoadOnce(const T* from) {
  auto values = std::bit_cast<Vec>(Load(from));
  isa::KeepInRegister(values);
  return std::bit_cast<VecOf<LaneType<T>>>(values);
}

/// a + b, as a multiply-add, since on AMD's cores conversions to doubles keep the adders busy.
PHI_INLINE DoubleVec AddOnMultipliers(DoubleVec a, DoubleVec b) {
  if constexpr (!isa::kFusesMultiplyAdd) return a + b;
  auto one = std::bit_cast<Vec>(Broadcast(1.0));
  isa::KeepInRegister(one);
  return MultiplyAdd(b, std::bit_cast<DoubleVec>(one), a);
}

/// Calls `body` with each of 0 to kCount - 1 as a constant, so that arrays stay in registers.
template <int kCount, class Body>
PHI_INLINE void Unroll(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, kIndex>{}), ...);
  }
  (std::make_integer_sequence<int, kCount>{});
}

/// Vector `kPart` of the three that hold lane 0 of each of `planes`, then lane 1 of each, and so
/// on.
template <int kPart>
PHI_INLINE Vec Interleave(const std::array<Vec, 3>& planes) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    constexpr int kFirst = kPart * kLanes;
    const Vec two = __builtin_shufflevector(
        planes[0], planes[1], (kFirst + kLane) / 3 + (kFirst + kLane) % 3 % 2 * kLanes...);
    return __builtin_shufflevector(
        two, planes[2], (kFirst + kLane) % 3 == 2 ? (kFirst + kLane) / 3 + kLanes : kLane...);
  }
  (std::make_integer_sequence<int, kLanes>{});
}

/// The same of two.
template <int kPart>
PHI_INLINE Vec Interleave(const std::array<Vec, 2>& planes) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(planes[0], planes[1],
                                   (kPart * kLanes + kLane) / 2 + kLane % 2 * kLanes...);
  }
  (std::make_integer_sequence<int, kLanes>{});
}

/// The even lanes of `first`, and then the odd lanes of `second`.
PHI_INLINE Vec EvenLanes(Vec first, Vec second) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(first, second, 2 * kLane + 2 * kLane / kLanes...);
  }
  (std::make_integer_sequence<int, kLanes>{});
}

/// Lane i of the result is lane i ^ kMask of `values`.
template <int kMask>
PHI_INLINE Vec SwapLanes(Vec values) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(values, values, (kLane ^ kMask) % kLanes...);
  }
  (std::make_integer_sequence<int, kLanes>{});
}

/// Combines the lanes of `values`, and leaves the result in each.
template <class V, class Combine, int kMask = sizeof(V) / sizeof(V{}[0]) / 2>
PHI_INLINE V CombineLanes(V values, const Combine& combine) {
  if constexpr (kMask == 0) {
    return values;
  } else {
    const V swapped = [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return __builtin_shufflevector(values, values, (kLane ^ kMask)...);
    }
    (std::make_integer_sequence<int, sizeof(V) / sizeof(V{}[0])>{});
    return CombineLanes<V, Combine, kMask / 2>(combine(values, swapped), combine);
  }
}

}  // namespace phi::inline v1::cpu
