// A few elements in registers, which move to and from memory in one access.
#pragma once

#include <algorithm>
#include <cstring>

#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/gpu/arch/sizes.h"

namespace phi::inline v1::gpu {

template <class T, int kSize>
struct Pack {
  __device__ __forceinline__ T& operator[](int i) { return elements[i]; }
  __device__ __forceinline__ const T& operator[](int i) const { return elements[i]; }

  T elements[kSize];
};

template <class To, class From>
__device__ __forceinline__ To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// The widest access that `kBytes` bytes are made of.
template <int kBytes>
using Word = std::conditional_t<
    kBytes % 16 == 0, uint4,
    std::conditional_t<
        kBytes % 8 == 0, uint2,
        std::conditional_t<kBytes % 4 == 0, std::uint32_t,
                           std::conditional_t<kBytes % 2 == 0, std::uint16_t, std::uint8_t>>>>;

/// `from` is aligned to the pack's Word.
template <class P>
__device__ __forceinline__ P LoadPack(const void* from) {
  using W = Word<sizeof(P)>;
  constexpr int kWords = sizeof(P) / sizeof(W);
  Pack<W, kWords> words;
#pragma unroll
  for (int i = 0; i < kWords; ++i) words[i] = static_cast<const W*>(from)[i];
  return BitCast<P>(words);
}

template <class P>
__device__ __forceinline__ void StorePack(void* to, const P& pack) {
  using W = Word<sizeof(P)>;
  constexpr int kWords = sizeof(P) / sizeof(W);
  const auto words = BitCast<Pack<W, kWords>>(pack);
#pragma unroll
  for (int i = 0; i < kWords; ++i) static_cast<W*>(to)[i] = words[i];
}

/// Moves a pointer to global memory on. The compiler would work out each place of a series afresh,
/// at twice the cost.
template <class T>
__device__ __forceinline__ void StepBy(T*& pointer, std::int64_t bytes) {
  asm("add.s64 %0, %0, %1;" : "+l"(pointer) : "l"(bytes));
  __builtin_assume(__isGlobal(pointer));
}

template <class T, int kSize>
__device__ __forceinline__ Pack<ComputeType<T>, kSize> Widen(const Pack<T, kSize>& narrow) {
  Pack<ComputeType<T>, kSize> wide;
  if constexpr (std::same_as<T, BFloat16> && kSize % 2 == 0) {
    const auto pairs = BitCast<Pack<std::uint32_t, kSize / 2>>(narrow);
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      wide[i] = __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000U);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) wide[i] = static_cast<ComputeType<T>>(narrow[i]);
  }
  return wide;
}

template <class To, class From, int kSize>
__device__ __forceinline__ Pack<To, kSize> StaticCast(const Pack<From, kSize>& from) {
  Pack<To, kSize> to;
#pragma unroll
  for (int i = 0; i < kSize; ++i) to[i] = static_cast<To>(from[i]);
  return to;
}

/// Two floats, rounded by one instruction, with `low` at the lower address.
template <class T>
__device__ __forceinline__ std::uint32_t NarrowPair(float low, float high) {
  if constexpr (std::same_as<T, Float16>) {
    return BitCast<std::uint32_t>(__floats2half2_rn(low, high));
  } else {
    return BitCast<std::uint32_t>(__floats2bfloat162_rn(low, high));
  }
}

template <class T, class Wide, int kSize>
__device__ __forceinline__ Pack<T, kSize> Narrow(const Pack<Wide, kSize>& wide) {
  if constexpr (kIsHalf<T> && std::same_as<Wide, float> && kSize % 2 == 0) {
    Pack<std::uint32_t, kSize / 2> pairs;
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i) pairs[i] = NarrowPair<T>(wide[2 * i], wide[2 * i + 1]);
    return BitCast<Pack<T, kSize>>(pairs);
  } else {
    Pack<T, kSize> narrow;
#pragma unroll
    for (int i = 0; i < kSize; ++i) narrow[i] = Convert<T>(wide[i]);
    return narrow;
  }
}

}  // namespace phi::inline v1::gpu
