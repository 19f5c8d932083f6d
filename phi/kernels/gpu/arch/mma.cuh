// One warp's tensor-core instructions.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"

namespace phi::inline v1::gpu {

using Fragment = Pack<std::uint32_t, 4>;

/// Four matrices of 8 by 8. Lane i gives the shared-memory address of row i % 8 of matrix i / 8.
template <bool kTransposed = false>
__device__ __forceinline__ Fragment LoadMatrices(std::uint32_t row) {
  Fragment f;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row));
  }
  return f;
}

/// sums += a [16, 16] times b [16, 8]. Lane i has rows i / 4 and i / 4 + 8, at columns 2 * (i % 4)
/// and the next.
template <class T>
__device__ __forceinline__ void MultiplyAdd(const Fragment& a, std::uint32_t b0, std::uint32_t b1,
                                            float* sums) {
#define PHI_MMA(type)                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::same_as<T, Float16>) {
    PHI_MMA("f16");
  } else {
    PHI_MMA("bf16");
  }
#undef PHI_MMA
}

/// The same for int8, with 32 terms.
__device__ __forceinline__ void MultiplyAdd(const Fragment& a, std::uint32_t b0, std::uint32_t b1,
                                            std::int32_t* sums) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// The same for TF32, with 8 terms. It ignores the low 13 bits of each factor.
__device__ __forceinline__ void MultiplyAddTf32(const Fragment& a, std::uint32_t b0,
                                                std::uint32_t b1, Pack<float, 4>& sums) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ std::uint32_t NearestTf32(float value) {
  std::uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

#if __CUDA_ARCH__ >= 900
/// Undoes LoadMatrices<true>.
__device__ __forceinline__ void StoreTransposedMatrices(std::uint32_t row, const Fragment& f) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(f[0]), "r"(f[1]), "r"(f[2]), "r"(f[3])
               : "memory");
}
#endif

}  // namespace phi::inline v1::gpu
