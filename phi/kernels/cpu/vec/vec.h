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

PHI_INLINE Vec Broadcast(float value) { return packet::pset1<Packet>(value); }
PHI_INLINE Vec MultiplyAdd(Vec a, Vec b, Vec c) { return packet::pmadd<Packet>(a, b, c); }

template <class To, class From>
PHI_INLINE To LoadBits(const From* from) {
  To bits;
  std::memcpy(&bits, from, sizeof(bits));
  return bits;
}

// Load widens kLanes elements to floats. Narrowed gives the bytes of the reverse.

PHI_INLINE Vec Load(const float* from) { return packet::ploadu<Packet>(from); }

template <class T>
PHI_INLINE Vec Load(const T* from) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 1)
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(LoadBits<__m128i>(from)));
  if constexpr (std::same_as<T, Float16>) return _mm512_cvtph_ps(LoadBits<__m256i>(from));
  if constexpr (std::same_as<T, BFloat16>)
    return _mm512_castsi512_ps(
        _mm512_slli_epi32(_mm512_cvtepu16_epi32(LoadBits<__m256i>(from)), 16));
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 1)
    return _mm256_cvtepi32_ps(
        _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(LoadBits<std::int64_t>(from))));
  if constexpr (std::same_as<T, Float16>) return _mm256_cvtph_ps(LoadBits<__m128i>(from));
  if constexpr (std::same_as<T, BFloat16>)
    return _mm256_castsi256_ps(
        _mm256_slli_epi32(_mm256_cvtepu16_epi32(LoadBits<__m128i>(from)), 16));
#else
  Vec values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = static_cast<float>(from[lane]);
  return values;
#endif
}

template <class T>
PHI_INLINE auto Narrowed(Vec values) {
  if constexpr (std::same_as<T, float>) {
    return values;
#if defined(__AVX2__)
  } else if constexpr (std::same_as<T, std::int8_t>) {
#if defined(__AVX512F__)
    return _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(values));
#else
    const __m256i wide = _mm256_cvttps_epi32(values);
    const __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    return _mm_cvtsi128_si64(_mm_packs_epi16(halves, halves));
#endif
  } else if constexpr (std::same_as<T, Float16>) {
#if defined(__AVX512F__)
    return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#else
    return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#endif
  } else {
    const auto bits = std::bit_cast<BitVec>(values);
    const BitVec rounded =
        (IsNan(values) ? BitVec{} + 0x7fc00000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
    const BitVec whole =
        std::same_as<T, bool> ? bits >> 29 : rounded;  // 1.0 has that bit, and 0.0 has not.
#if defined(__AVX512F__)
    if constexpr (std::same_as<T, bool>) {
      return _mm512_cvtepi32_epi8(std::bit_cast<__m512i>(whole));
    } else {
      return _mm512_cvtepi32_epi16(std::bit_cast<__m512i>(whole));
    }
#else
    const auto wide = std::bit_cast<__m256i>(whole);
    const __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    if constexpr (std::same_as<T, bool>) {
      return _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
    } else {
      return halves;
    }
#endif
  }
#else
  } else {
    std::array<T, kLanes> narrow;
    for (int lane = 0; lane < kLanes; ++lane) narrow[lane] = Convert<T>(values[lane]);
    return narrow;
  }
#endif
}

/// To a bool or an int8, the values must be whole numbers that it holds.
template <class T>
PHI_INLINE void Store(T* to, Vec values) {
  const auto narrow = Narrowed<T>(values);
  std::memcpy(static_cast<void*>(to), &narrow, sizeof(narrow));
}

/// Store, around the cache where the processor can. `to` is aligned to the bytes written.
template <class T>
PHI_INLINE void Stream(T* to, Vec values) {
#if defined(__AVX2__)
  const auto narrow = Narrowed<T>(values);
  if constexpr (sizeof(narrow) == 8) _mm_stream_si64(reinterpret_cast<long long*>(to), narrow);
  if constexpr (sizeof(narrow) == 16) _mm_stream_si128(reinterpret_cast<__m128i*>(to), narrow);
  if constexpr (sizeof(narrow) == 32)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), std::bit_cast<__m256i>(narrow));
#if defined(__AVX512F__)
  if constexpr (sizeof(narrow) == 64) _mm512_stream_ps(to, narrow);
#endif
#else
  Store(to, values);
#endif
}

}  // namespace phi::inline v1::cpu
