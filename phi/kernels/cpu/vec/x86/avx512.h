// AVX-512 F, DQ, BW and VL.
#pragma once

#include "phi/kernels/cpu/vec/x86/amx.h"
#include "phi/kernels/cpu/vec/x86/avx.h"

/// Some of its processors have BF16 and AMX.
#define PHI_HAS_MATRIX_EXTENSIONS

namespace phi::inline v1::cpu::isa {

using namespace avx;

inline constexpr const char* kName = "avx512";
inline constexpr bool kFusesMultiplyAdd = true;
inline constexpr bool kHasSaturatingQuads = true;
inline constexpr int kRegisters = 32;
inline constexpr std::optional kQuadsFeature = CpuFeature::kAvx512Vnni;
inline constexpr bool kQuadsTakeUnsignedA = true;

PHI_INLINE bool Any(IntVec mask) { return _mm512_movepi32_mask(std::bit_cast<__m512i>(mask)) != 0; }

PHI_INLINE Vec Ldexp(Vec x, Vec n) { return _mm512_scalef_ps(x, n); }

template <Byte T>
PHI_INLINE IntVec WidenBytes(const T* from) {
  const auto bytes = LoadBits<__m128i>(from);
  return std::bit_cast<IntVec>(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes)
                                                   : _mm512_cvtepu8_epi32(bytes));
}

template <Byte T>
PHI_INLINE __m128i NarrowWords(IntVec words) {
  return _mm512_cvtepi32_epi8(std::bit_cast<__m512i>(words));
}

template <Byte T>
PHI_INLINE void StoreFirstBytes(T* to, IntVec words, std::int64_t count) {
  _mm_mask_storeu_epi8(to, (1U << count) - 1, NarrowWords<T>(words));
}

template <Byte T>
PHI_INLINE BitVec SaturateWords(const IntVec (&words)[4]) {
  const auto halves = [&](int i) {
    return _mm512_packs_epi32(std::bit_cast<__m512i>(words[i]),
                              std::bit_cast<__m512i>(words[i + 1]));
  };
  const __m512i bytes = std::is_signed_v<T> ? _mm512_packs_epi16(halves(0), halves(2))
                                            : _mm512_packus_epi16(halves(0), halves(2));
  // Each 128 bits were packed on their own.
  const IntVec order = LaneNumbers() % (kLanes / 4) * 4 + LaneNumbers() / (kLanes / 4);
  return std::bit_cast<BitVec>(_mm512_permutexvar_epi32(std::bit_cast<__m512i>(order), bytes));
}

// Pairs of entries are looked up as 16-bit words, 64 at a time, since bytes would need VBMI.
PHI_INLINE BitVec LookUp(const std::uint8_t* table, BitVec indices) {
  const auto in_low_bytes = [table](__m512i words) {
    const auto among = [&](int first) {
      return _mm512_permutex2var_epi16(LoadBits<__m512i>(table + first),
                                       _mm512_srli_epi16(words, 1),
                                       LoadBits<__m512i>(table + first + 64));
    };
    const auto has = [&](short bit) {
      return _mm512_test_epi16_mask(words, _mm512_set1_epi16(bit));
    };
    const __m512i pairs = _mm512_mask_blend_epi16(has(128), among(0), among(128));
    return _mm512_mask_srli_epi16(pairs, has(1), pairs, 8);
  };
  const auto words = std::bit_cast<__m512i>(indices);
  return std::bit_cast<BitVec>(
      _mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, in_low_bytes(words),
                             _mm512_slli_epi16(in_low_bytes(_mm512_srli_epi16(words, 8)), 8)));
}

template <class T>
PHI_INLINE Vec Widen(const T* from) {
  if constexpr (std::same_as<T, bool>)
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(LoadBits<__m128i>(from)));
  if constexpr (std::same_as<T, Float16>) return _mm512_cvtph_ps(LoadBits<__m256i>(from));
  if constexpr (std::same_as<T, BFloat16>)
    return _mm512_castsi512_ps(
        _mm512_slli_epi32(_mm512_cvtepu16_epi32(LoadBits<__m256i>(from)), 16));
}

template <class T>
PHI_INLINE auto Narrow(Vec values) {
  if constexpr (std::same_as<T, Float16>) {
    return _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
  } else if constexpr (std::same_as<T, bool>) {
    return _mm512_cvtepi32_epi8(std::bit_cast<__m512i>(NarrowInPlace<T>(values)));
  } else {
    return _mm512_cvtepi32_epi16(std::bit_cast<__m512i>(NarrowInPlace<T>(values)));
  }
}

PHI_INLINE DoubleVec LoadDoubles(const float* from) {
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}

PHI_INLINE Vec Permute(Vec values, IntVec lanes) {
  return _mm512_permutexvar_ps(std::bit_cast<__m512i>(lanes), values);
}

PHI_INLINE Vec LoadFirst(const float* from, std::int64_t count) {
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
}

PHI_INLINE void StoreFirst(float* to, Vec values, std::int64_t count) {
  _mm512_mask_storeu_ps(to, (1U << count) - 1, values);
}

template <class T>
requires kIsHalf<T> PHI_INLINE Vec LoadFirst(const T* from, std::int64_t count) {
  const __m256i halves = _mm256_maskz_loadu_epi16((1U << count) - 1, from);
  return Widen(std::bit_cast<std::array<T, kLanes>>(halves).data());
}

template <class T>
requires kIsHalf<T> PHI_INLINE void StoreFirst(T* to, Vec values, std::int64_t count) {
  _mm256_mask_storeu_epi16(to, (1U << count) - 1, Narrow<T>(values));
}

// These are assembly, since the code around them must run on processors that lack them.
PHI_INLINE void MultiplyAddQuads(BitVec a, BitVec b, BitVec& sum) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

PHI_INLINE void MultiplyAddBFloat16Pairs(Vec a, Vec b, Vec& sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

PHI_INLINE void StoreBFloat16s(BFloat16* to, Vec first, Vec second, std::int64_t count) {
  __m512i halves;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "vm"(first), "v"(second));
  _mm512_mask_storeu_epi16(to, (std::uint64_t{1} << count) - 1, halves);
}

}  // namespace phi::inline v1::cpu::isa
