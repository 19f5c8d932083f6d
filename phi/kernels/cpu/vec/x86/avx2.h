// AVX2, with FMA and F16C.
#pragma once

#include <utility>

#include "phi/kernels/cpu/vec/x86/avx.h"

namespace phi::inline v1::cpu::isa {

using namespace avx;

inline constexpr const char* kName = "avx2";
inline constexpr bool kFusesMultiplyAdd = true;
inline constexpr bool kHasSaturatingQuads = true;

PHI_INLINE bool Any(IntVec mask) { return _mm256_movemask_ps(std::bit_cast<__m256>(mask)) != 0; }

// As assembly, since GCC would pass a tile's sums from register to register, and spill some.
PHI_INLINE void MultiplyAddScalar(float a, Vec b, Vec& sum) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(Broadcast(a)), "x"(b));
}

template <Byte T>
PHI_INLINE IntVec WidenBytes(const T* from) {
  const __m128i bytes = _mm_cvtsi64_si128(LoadBits<std::int64_t>(from));
  return std::bit_cast<IntVec>(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes)
                                                   : _mm256_cvtepu8_epi32(bytes));
}

template <Byte T>
PHI_INLINE auto NarrowWords(IntVec words) {
  const auto wide = std::bit_cast<__m256i>(words);
  const __m128i halves =
      _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
  return _mm_cvtsi128_si64(std::is_signed_v<T> ? _mm_packs_epi16(halves, halves)
                                               : _mm_packus_epi16(halves, halves));
}

template <Byte T>
PHI_INLINE BitVec SaturateWords(const IntVec (&words)[4]) {
  const auto halves = [&](int i) {
    return _mm256_packs_epi32(std::bit_cast<__m256i>(words[i]),
                              std::bit_cast<__m256i>(words[i + 1]));
  };
  const __m256i bytes = std::is_signed_v<T> ? _mm256_packs_epi16(halves(0), halves(2))
                                            : _mm256_packus_epi16(halves(0), halves(2));
  // Each 128 bits were packed on their own.
  const IntVec order = LaneNumbers() % (kLanes / 4) * 4 + LaneNumbers() / (kLanes / 4);
  return std::bit_cast<BitVec>(_mm256_permutevar8x32_epi32(bytes, std::bit_cast<__m256i>(order)));
}

// A shuffle looks among 16 entries. The high bits then choose among the results, one at a time.
template <int kEntries = 256>
PHI_INLINE BitVec LookUp(const std::uint8_t* table, BitVec indices) {
  if constexpr (kEntries == 16) {
    return std::bit_cast<BitVec>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(LoadBits<__m128i>(table)),
                            std::bit_cast<__m256i>(indices & 0x0f0f0f0f)));
  } else {
    return std::bit_cast<BitVec>(_mm256_blendv_epi8(
        std::bit_cast<__m256i>(LookUp<kEntries / 2>(table, indices)),
        std::bit_cast<__m256i>(LookUp<kEntries / 2>(table + kEntries / 2, indices)),
        std::bit_cast<__m256i>(indices * (256 / kEntries))));
  }
}

template <class T>
PHI_INLINE Vec Widen(const T* from) {
  if constexpr (std::same_as<T, bool>)
    return __builtin_convertvector(WidenBytes(reinterpret_cast<const std::uint8_t*>(from)), Vec);
  if constexpr (std::same_as<T, Float16>) return _mm256_cvtph_ps(LoadBits<__m128i>(from));
  if constexpr (std::same_as<T, BFloat16>)
    return _mm256_castsi256_ps(
        _mm256_slli_epi32(_mm256_cvtepu16_epi32(LoadBits<__m128i>(from)), 16));
}

template <class T>
PHI_INLINE auto Narrow(Vec values) {
  if constexpr (std::same_as<T, Float16>) {
    return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
  } else {
    const auto wide = std::bit_cast<__m256i>(NarrowInPlace<T>(values));
    const __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    if constexpr (std::same_as<T, bool>) {
      return _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
    } else {
      return halves;
    }
  }
}

PHI_INLINE DoubleVec LoadDoubles(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }

PHI_INLINE Vec Permute(Vec values, IntVec lanes) {
  return _mm256_permutevar8x32_ps(values, std::bit_cast<__m256i>(lanes));
}

PHI_INLINE Vec LoadFirst(const float* from, std::int64_t count) {
  return _mm256_maskload_ps(from, std::bit_cast<__m256i>(LaneNumbers() < static_cast<int>(count)));
}

// The masked store takes AMD's processors dozens of cycles.
PHI_INLINE void StoreFirst(float* to, Vec values, std::int64_t count) {
  __m128 rest = _mm256_castps256_ps128(values);
  if ((count & 4) != 0) {
    _mm_storeu_ps(std::exchange(to, to + 4), rest);
    rest = _mm256_extractf128_ps(values, 1);
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(std::exchange(to, to + 2), _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) _mm_store_ss(to, rest);
}

// The masked load takes pairs, so an odd last element comes on its own.
template <class T>
requires kIsHalf<T> PHI_INLINE Vec LoadFirst(const T* from, std::int64_t count) {
  const __m128i ends = _mm_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8);
  const __m128i end = _mm_set1_epi16(static_cast<std::int16_t>(count));
  // A pair's mask is the sign of its upper half.
  __m128i halves =
      _mm_maskload_epi32(reinterpret_cast<const int*>(from), ~_mm_cmpgt_epi16(ends, end));
  if (count % 2 == 1)
    halves |= _mm_set1_epi16(LoadBits<std::int16_t>(from + count - 1)) & _mm_cmpeq_epi16(ends, end);
  return Widen(std::bit_cast<std::array<T, kLanes>>(halves).data());
}

template <class T>
requires kIsHalf<T> PHI_INLINE void StoreFirst(T* to, Vec values, std::int64_t count) {
  __m128i rest = Narrow<T>(values);
  const auto store = [&](auto bits) {
    std::memcpy(static_cast<void*>(to), &bits, sizeof(bits));
    to += sizeof(bits) / sizeof(T);
    rest = _mm_srli_si128(rest, sizeof(bits));
  };
  if ((count & 4) != 0) store(_mm_cvtsi128_si64(rest));
  if ((count & 2) != 0) store(_mm_cvtsi128_si32(rest));
  if ((count & 1) != 0) store(static_cast<std::int16_t>(_mm_cvtsi128_si32(rest)));
}

}  // namespace phi::inline v1::cpu::isa
