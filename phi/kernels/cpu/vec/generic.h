// The operations that an instruction set may have its own form of, in portable code.
//
// An instruction set's header has a namespace that uses this one, and hides what it does better.
#pragma once

#include <optional>

#include "phi/core/cpu_features.h"
#include "phi/kernels/cpu/vec/types.h"

namespace phi::inline v1::cpu::generic {

inline constexpr const char* kName = "baseline";
inline constexpr int kRegisters = 16;
/// What a processor needs for MultiplyAddQuads to be one instruction, if any has that.
inline constexpr std::optional<CpuFeature> kQuadsFeature;
inline constexpr bool kQuadsTakeUnsignedA = false;
inline constexpr bool kHasSaturatingQuads = false;

/// Whether MultiplyAdd rounds once.
inline constexpr bool kFusesMultiplyAdd = false;

/// Of a comparison's result.
PHI_INLINE bool Any(IntVec mask) {
  return std::ranges::any_of(std::bit_cast<std::array<std::int64_t, kLanes / 2>>(mask),
                             [](std::int64_t pair) { return pair != 0; });
}

/// x * 2^n, for a whole n from -252 to 254. The power comes as two factors, so that the result can
/// underflow gradually and overflow.
PHI_INLINE Vec Ldexp(Vec x, Vec n) {
  const BitVec biased = std::bit_cast<BitVec>(__builtin_convertvector(n, IntVec)) + 2 * 127;
  const BitVec half = biased >> 1;
  return x * std::bit_cast<Vec>(half << 23) * std::bit_cast<Vec>((biased - half) << 23);
}

/// kLanes bools or 16-bit floats, as floats.
template <class T>
PHI_INLINE Vec Widen(const T* from) {
  Vec values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = static_cast<float>(from[lane]);
  return values;
}

PHI_INLINE DoubleVec LoadDoubles(const float* from) {
  DoubleVec values;
  for (int lane = 0; lane < kLanes / 2; ++lane) values[lane] = from[lane];
  return values;
}

/// Each lane's bfloat16, in the high half of its word.
PHI_INLINE BitVec RoundedToBFloat16(Vec values) {
  const auto bits = std::bit_cast<BitVec>(values);
  return IsNan(values) ? BitVec{} + 0x7fc00000U : bits + 0x7fffU + (bits >> 16 & 1U);
}

/// The bytes of a vector as such elements.
template <class T>
PHI_INLINE auto Narrow(Vec values) {
  std::array<T, kLanes> narrow;
  for (int lane = 0; lane < kLanes; ++lane) narrow[lane] = Convert<T>(values[lane]);
  return narrow;
}

/// kLanes bytes, as words.
template <Byte T>
PHI_INLINE IntVec WidenBytes(const T* from) {
  IntVec words;
  for (int lane = 0; lane < kLanes; ++lane) words[lane] = +from[lane];
  return words;
}

/// Words that a T holds, as bytes.
template <Byte T>
PHI_INLINE auto NarrowWords(IntVec words) {
  std::array<T, kLanes> bytes;
  for (int lane = 0; lane < kLanes; ++lane) bytes[lane] = static_cast<T>(words[lane]);
  return bytes;
}

/// Four vectors of words as one of bytes. What a T cannot hold saturates.
template <Byte T>
PHI_INLINE BitVec SaturateWords(const IntVec (&words)[4]) {
  std::array<T, 4 * kLanes> bytes;
  for (int i = 0; i < 4 * kLanes; ++i)
    bytes[i] =
        static_cast<T>(std::clamp<int>(words[i / kLanes][i % kLanes], std::numeric_limits<T>::min(),
                                       std::numeric_limits<T>::max()));
  return std::bit_cast<BitVec>(bytes);
}

/// Each byte's entry in a table of 256.
PHI_INLINE BitVec LookUp(const std::uint8_t* table, BitVec indices) {
  auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof(BitVec)>>(indices);
  for (std::uint8_t& byte : bytes) byte = table[byte];
  return std::bit_cast<BitVec>(bytes);
}

/// Lane i of the result is lane `lanes[i]` of `values`.
PHI_INLINE Vec Permute(Vec values, IntVec lanes) {
  Vec permuted;
  for (int lane = 0; lane < kLanes; ++lane) permuted[lane] = values[lanes[lane]];
  return permuted;
}

/// For `count` below kLanes. The other lanes are zero.
PHI_INLINE Vec LoadFirst(const float* from, std::int64_t count) {
  std::array<float, kLanes> elements{};
  std::copy_n(from, count, elements.data());
  return std::bit_cast<Vec>(elements);
}

PHI_INLINE void StoreFirst(float* to, Vec values, std::int64_t count) {
  std::copy_n(std::bit_cast<std::array<float, kLanes>>(values).data(), count, to);
}

template <Byte T>
PHI_INLINE void StoreFirstBytes(T* to, IntVec words, std::int64_t count) {
  for (int lane = 0; lane < count; ++lane) to[lane] = static_cast<T>(words[lane]);
}

/// A store around the cache. `to` is aligned to the bytes written.
template <class Bits>
PHI_INLINE void Stream(void* to, Bits bits) {
  std::memcpy(to, &bits, sizeof(bits));
}

/// Orders streamed stores before the stores that follow.
PHI_INLINE void Fence() {}

/// Keeps the compiler from loading `values` again for each use.
PHI_INLINE void KeepInRegister(Vec& /*values*/) {}

PHI_INLINE void MultiplyAddScalar(float a, Vec b, Vec& sum) {
  sum = MultiplyAdd(Broadcast(a), b, sum);
}

/// Adds to each lane of `sum` the two products of the bfloat16 halves of the words `a` and `b`.
/// Only an instruction set that defines PHI_HAS_MATRIX_EXTENSIONS has it.
void MultiplyAddBFloat16Pairs(Vec a, Vec b, Vec& sum);

/// Rounds two vectors to bfloat16, with zeros for subnormal numbers, and stores the first `count`.
/// It too needs PHI_HAS_MATRIX_EXTENSIONS.
void StoreBFloat16s(BFloat16* to, Vec first, Vec second, std::int64_t count);

/// Adds to each word of `sum` the two products of the signed 16-bit halves of `a` and `b`.
PHI_INLINE void MultiplyAddPairs(BitVec a, BitVec b, BitVec& sum) {
  const auto high = [](BitVec words) { return std::bit_cast<IntVec>(words) >> 16; };
  sum += std::bit_cast<BitVec>(high(a) * high(b) + high(a << 16) * high(b << 16));
}

/// Adds the four products of the unsigned bytes of `a` and the signed bytes of `b`, but saturates
/// each pair of them at 16 bits. Only an instruction set with kHasSaturatingQuads has it.
void MultiplyAddSaturatingQuads(BitVec a, BitVec b, BitVec& sum);

/// Adds the four products exactly. kQuadsTakeUnsignedA says how it reads the bytes of `a`.
PHI_INLINE void MultiplyAddQuads(BitVec a, BitVec b, BitVec& sum) {
  const auto top = [](BitVec words) { return std::bit_cast<IntVec>(words) >> 24; };
  for (int shift = 0; shift < 32; shift += 8)
    sum += std::bit_cast<BitVec>(top(a << shift) * top(b << shift));
}

}  // namespace phi::inline v1::cpu::generic
