// The two 16-bit floats. They only store values: arithmetic is done in float.
#pragma once

#include <bit>
#include <cstdint>

#include "phi/kernels/common/numeric/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace phi::inline v1 {

struct Float16 {
  Float16() = default;
  PHI_INLINE explicit Float16(float value) : bits(Narrow(value)) {}

  PHI_INLINE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    // With the fields moved to float's places, a multiplication rebiases, and normalises
    // subnormals.
    const std::uint32_t magnitude = (bits & 0x7fffU) << 13;
    const float finite = std::bit_cast<float>(magnitude) * 0x1p112F;
    const std::uint32_t wide =
        std::bit_cast<std::uint32_t>(finite) | (finite >= 0x1p16F ? 0x7f800000U : 0U);
    return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
#endif
  }

  PHI_INLINE static std::uint16_t Narrow(float value) {
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half_rn(value));
#else
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffffU;
    std::uint32_t narrow = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
      // In a sum with 0.5, the last place is worth one subnormal step.
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
    } else if (magnitude < std::bit_cast<std::uint32_t>(0x1p16F)) {
      narrow = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    }
    return static_cast<std::uint16_t>(narrow | (wide >> 16 & 0x8000U));
#endif
  }

  std::uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  PHI_INLINE explicit BFloat16(float value) : bits(Narrow(value)) {}

  PHI_INLINE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __uint_as_float(std::uint32_t{bits} << 16);
#else
    return std::bit_cast<float>(std::uint32_t{bits} << 16);
#endif
  }

  PHI_INLINE static std::uint16_t Narrow(float value) {
#ifdef __CUDA_ARCH__
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    return static_cast<std::uint16_t>((is_nan ? 0x7fc00000U : wide + 0x7fffU + (wide >> 16 & 1U)) >>
                                      16);
#endif
  }

  std::uint16_t bits;
};

}  // namespace phi::inline v1
