// What AVX2 and AVX-512 share.
#pragma once

#include <immintrin.h>

#include "phi/kernels/cpu/vec/generic.h"

/// Widen and Narrow take a few instructions.
#define PHI_CONVERTS_VECTORS

namespace phi::inline v1::cpu::avx {

using namespace generic;

/// Each lane's bfloat16, or its bool, in the low bits of a word.
template <class T>
PHI_INLINE BitVec NarrowInPlace(Vec values) {
  // 1.0 has bit 29, and 0.0 has not.
  if constexpr (std::same_as<T, bool>) return std::bit_cast<BitVec>(values) >> 29;
  return RoundedToBFloat16(values) >> 16;
}

template <class Bits>
PHI_INLINE void Stream(void* to, Bits bits) {
  if constexpr (sizeof(bits) == 8) _mm_stream_si64(static_cast<long long*>(to), bits);
  if constexpr (sizeof(bits) == 16) _mm_stream_si128(static_cast<__m128i*>(to), bits);
  if constexpr (sizeof(bits) == 32)
    _mm256_stream_si256(static_cast<__m256i*>(to), std::bit_cast<__m256i>(bits));
  if constexpr (sizeof(bits) == 64) _mm512_stream_ps(static_cast<float*>(to), bits);
}

PHI_INLINE void Fence() { _mm_sfence(); }
PHI_INLINE void KeepInRegister(Vec& values) { asm("" : "+v"(values)); }

// As assembly, since GCC would reorder the sums and spill them.
PHI_INLINE void MultiplyAddPairs(BitVec a, BitVec b, BitVec& sum) {
  BitVec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(b), "vm"(a));
}

PHI_INLINE void MultiplyAddSaturatingQuads(BitVec a, BitVec b, BitVec& sum) {
  static constexpr BitVec kOnes = BitVec{} + 0x10001;
  BitVec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(products)
      : "v"(a), "v"(b), "m"(kOnes));
}

}  // namespace phi::inline v1::cpu::avx
