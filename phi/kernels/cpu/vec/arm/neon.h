// The baseline of AArch64.
#pragma once

#include <arm_neon.h>

#include "phi/kernels/cpu/vec/generic.h"

/// Widen and Narrow take a few instructions.
#define PHI_CONVERTS_VECTORS

namespace phi::inline v1::cpu::isa {

using namespace generic;

inline constexpr int kRegisters = 32;
inline constexpr bool kFusesMultiplyAdd = true;
inline constexpr std::optional kQuadsFeature = CpuFeature::kArmDotProduct;

PHI_INLINE bool Any(IntVec mask) { return vmaxvq_u32(std::bit_cast<uint32x4_t>(mask)) != 0; }

template <Byte T>
PHI_INLINE IntVec WidenBytes(const T* from) {
  const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(LoadBits<std::int32_t>(from)));
  const int16x8_t halves = std::is_signed_v<T>
                               ? vmovl_s8(bytes)
                               : vreinterpretq_s16_u16(vmovl_u8(vreinterpret_u8_s8(bytes)));
  return vmovl_s16(vget_low_s16(halves));
}

template <Byte T>
PHI_INLINE std::int32_t NarrowWords(IntVec words) {
  const int16x4_t halves = vmovn_s32(words);
  return vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
}

template <Byte T>
PHI_INLINE BitVec SaturateWords(const IntVec (&words)[4]) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(words[0]), words[1]);
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(words[2]), words[3]);
  return std::is_signed_v<T> ? vreinterpretq_u32_s8(vqmovn_high_s16(vqmovn_s16(low), high))
                             : vreinterpretq_u32_u8(vqmovun_high_s16(vqmovun_s16(low), high));
}

// An index that is out of a quarter's range leaves its byte as it is.
PHI_INLINE BitVec LookUp(const std::uint8_t* table, BitVec indices) {
  uint8x16_t entries = {};
  for (int first = 0; first < 256; first += 64)
    entries = vqtbx4q_u8(entries, vld1q_u8_x4(table + first),
                         vsubq_u8(vreinterpretq_u8_u32(indices), vdupq_n_u8(first)));
  return vreinterpretq_u32_u8(entries);
}

template <class T>
PHI_INLINE Vec Widen(const T* from) {
  if constexpr (std::same_as<T, bool>)
    return vcvtq_f32_s32(WidenBytes(reinterpret_cast<const std::uint8_t*>(from)));
  if constexpr (std::same_as<T, Float16>) return vcvt_f32_f16(LoadBits<float16x4_t>(from));
  if constexpr (std::same_as<T, BFloat16>)
    return vreinterpretq_f32_u32(vshll_n_u16(LoadBits<uint16x4_t>(from), 16));
}

template <class T>
PHI_INLINE auto Narrow(Vec values) {
  if constexpr (std::same_as<T, bool>) {
    return NarrowWords<std::uint8_t>(vcvtq_s32_f32(values));
  } else if constexpr (std::same_as<T, Float16>) {
    return vcvt_f16_f32(values);
  } else {
    return vshrn_n_u32(RoundedToBFloat16(values), 16);
  }
}

PHI_INLINE DoubleVec LoadDoubles(const float* from) { return vcvt_f64_f32(vld1_f32(from)); }

PHI_INLINE Vec LoadFirst(const float* from, std::int64_t count) {
  Vec values = {};
  if (count >= 2) values = vcombine_f32(vld1_f32(from), vdup_n_f32(0));
  if (count == 1) values[0] = from[0];
  if (count == 3) values[2] = from[2];
  return values;
}

PHI_INLINE void StoreFirst(float* to, Vec values, std::int64_t count) {
  if (count >= 2) vst1_f32(to, vget_low_f32(values));
  if (count == 1) to[0] = values[0];
  if (count == 3) to[2] = values[2];
}

PHI_INLINE void KeepInRegister(Vec& values) { asm("" : "+w"(values)); }

// By lane, since a load that fills every lane takes a slot of the arithmetic units.
PHI_INLINE void MultiplyAddScalar(float a, Vec b, Vec& sum) {
  asm("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(b), "w"(a));
}

PHI_INLINE void MultiplyAddPairs(BitVec a, BitVec b, BitVec& sum) {
  const auto x = std::bit_cast<int16x8_t>(a);
  const auto y = std::bit_cast<int16x8_t>(b);
  sum += std::bit_cast<BitVec>(
      vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

// As assembly, since the code around it must run on processors that lack the instruction.
PHI_INLINE void MultiplyAddQuads(BitVec a, BitVec b, BitVec& sum) {
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(b), "w"(a));
}

PHI_INLINE void MultiplyAddQuads(std::uint32_t a, BitVec b, BitVec& sum) {
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[0]"
      : "+w"(sum)
      : "w"(b), "w"(std::bit_cast<float>(a)));
}

}  // namespace phi::inline v1::cpu::isa
