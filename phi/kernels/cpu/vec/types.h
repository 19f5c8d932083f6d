// Eigen's widest float packet for the instruction set that this file is compiled for.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <cstring>

#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/common/numeric/math.h"

namespace phi::inline v1::cpu {

namespace packet = Eigen::internal;

using Packet = packet::packet_traits<float>::type;
inline constexpr int kLanes = sizeof(Packet) / sizeof(float);

// As the compiler's vector types, packets have operators, so functors apply to them unchanged.
using Vec [[gnu::vector_size(sizeof(Packet))]] = float;
using IntVec [[gnu::vector_size(sizeof(Packet))]] = std::int32_t;
using BitVec [[gnu::vector_size(sizeof(Packet))]] = std::uint32_t;
using DoubleVec [[gnu::vector_size(sizeof(Packet))]] = double;
using LongVec [[gnu::vector_size(sizeof(Packet))]] = std::int64_t;

template <class T>
concept Byte = std::same_as<T, std::int8_t> || std::same_as<T, std::uint8_t>;

PHI_INLINE Vec Broadcast(float value) { return packet::pset1<Packet>(value); }
PHI_INLINE Vec MultiplyAdd(Vec a, Vec b, Vec c) { return packet::pmadd<Packet>(a, b, c); }

PHI_INLINE IntVec LaneNumbers() {
  return []<int... kLane>(std::integer_sequence<int, kLane...>) { return IntVec{kLane...}; }
  (std::make_integer_sequence<int, kLanes>{});
}

template <class To, class From>
PHI_INLINE To LoadBits(const From* from) {
  To bits;
  std::memcpy(&bits, from, sizeof(bits));
  return bits;
}

}  // namespace phi::inline v1::cpu
