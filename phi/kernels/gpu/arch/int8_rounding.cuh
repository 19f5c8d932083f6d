#pragma once

#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/gpu/arch/pack.cuh"

namespace phi::inline v1::gpu {

/// functors::RoundWithin of each value, in a few instructions for the usual case. The zero point is
/// added afterwards, and may make the bytes those of uint8.
template <class Real, int kSize>
__device__ __forceinline__ Pack<std::int8_t, kSize> RoundToInt8(const Pack<Real, kSize>& values,
                                                                int low, int high, bool ties_away,
                                                                int zero_point = 0) {
  Pack<std::int8_t, kSize> bytes;
  if (std::same_as<Real, float> && !ties_away) {
    // The conversion saturates, and gives 0 for NaN.
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      bytes[i] =
          static_cast<std::int8_t>(min(max(__float2int_rn(values[i]), low), high) + zero_point);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      bytes[i] = static_cast<std::int8_t>(
          static_cast<int>(functors::RoundWithin<Real>(values[i], low, high, ties_away)) +
          zero_point);
  }
  return bytes;
}

}  // namespace phi::inline v1::gpu
