// Rounded quotients and square roots, a pack at a time.
//
// The compiler follows each division with a branch for extreme operands, so a thread's elements
// wait for one another. These branch once for a pack, and give the same bits.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"

namespace phi::inline v1::gpu {

/// Whether every magnitude is from 2^-50 up to 2^50, or else is a zero and those are allowed. No
/// step below then leaves the normal numbers.
template <bool kAllowsZeros, int kSize>
__device__ __forceinline__ bool AreModerate(const Pack<float, kSize>& pack) {
  // Of bits that are doubled, which drops their sign.
  constexpr unsigned kLow = (127U - 50) << 24;
  constexpr unsigned kHigh = (127U + 50) << 24;
  unsigned least = ~0U;
  unsigned most = 0;
#pragma unroll
  for (const float x : pack.elements) {
    const unsigned bits = 2 * __float_as_uint(x);
    least = min(least, bits - 1);
    most = max(most, kAllowsZeros ? bits : bits - kLow);
  }
  return kAllowsZeros ? least >= kLow && most < kHigh : most < kHigh - kLow;
}

template <int kSize>
__device__ __forceinline__ Pack<float, kSize> Quotients(Pack<float, kSize> a,
                                                        const Pack<float, kSize>& b) {
  if (!(AreModerate</*kAllowsZeros=*/true>(a) & AreModerate<false>(b))) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) a[i] /= b[i];
    return a;
  }
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b[i]));
    inverse = fmaf(inverse, fmaf(-b[i], inverse, 1), inverse);
    const float guess = __fmul_rn(a[i], inverse);
    a[i] = copysignf(fmaf(inverse, fmaf(-b[i], guess, a[i]), guess), guess);
  }
  return a;
}

template <int kSize>
__device__ __forceinline__ Pack<float, kSize> SquareRoots(Pack<float, kSize> x) {
  if (!AreModerate</*kAllowsZeros=*/false>(x)) {
#pragma unroll
    for (float& each : x.elements) each = sqrtf(each);
    return x;
  }
#pragma unroll
  for (float& each : x.elements) {
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(each));
    const float guess = __fmul_rn(each, inverse);
    each = fmaf(fmaf(-guess, guess, each), inverse / 2, guess);
  }
  return x;
}

}  // namespace phi::inline v1::gpu
