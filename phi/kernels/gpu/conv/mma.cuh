// The tensor-core instructions.
#pragma once

#include "phi/kernels/gpu/pack.cuh"

namespace phi::inline v1::gpu {

inline constexpr int kWarpSize = 32;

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

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
/// Hopper's products, which four warps issue together and which run while they go on.
namespace warpgroup {

/// B as blocks of 8 columns by 8 terms, of 128 bytes each: both halves of the sum, then the next
/// columns.
__device__ __forceinline__ std::uint64_t Describe(std::uint32_t address) {
  return (address >> 4) | std::uint64_t{128 >> 4} << 16 | std::uint64_t{256 >> 4} << 32;
}

__device__ __forceinline__ void Begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void Commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
/// Until all but the last `kPending` commits are done.
template <int kPending>
__device__ __forceinline__ void Await() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// As the MultiplyAdd of one warp, for `kTiles` tiles of columns.
template <class T, int kTiles>
__device__ __forceinline__ void MultiplyAdd(const Fragment& a, std::uint64_t b, float* s) {
#define PHI_SUMS(i)                                                                           \
  "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3]), "+f"(s[i + 4]), "+f"(s[i + 5]), \
      "+f"(s[i + 6]), "+f"(s[i + 7])
#define PHI_FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
#define PHI_FIRST_16 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define PHI_WGMMA(type)                                                                          \
  if constexpr (kTiles == 8) {                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type PHI_FIRST_16        \
                 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, " \
                 "%31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"                                  \
                 : PHI_SUMS(0), PHI_SUMS(8), PHI_SUMS(16), PHI_SUMS(24)                          \
                 : PHI_FACTORS);                                                                 \
  } else {                                                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32." type "." type PHI_FIRST_16        \
                 "}, {%16, %17, %18, %19}, %20, 1, 1, 1, 0;"                                     \
                 : PHI_SUMS(0), PHI_SUMS(8)                                                      \
                 : PHI_FACTORS);                                                                 \
  }
  static_assert(kTiles == 4 || kTiles == 8);
  if constexpr (std::same_as<T, Float16>) {
    PHI_WGMMA("f16")
  } else {
    PHI_WGMMA("bf16")
  }
#undef PHI_WGMMA
#undef PHI_FIRST_16
#undef PHI_FACTORS
#undef PHI_SUMS
}

}  // namespace warpgroup
#endif

/// Lets a warpgroup's products see what this thread has written to shared memory.
__device__ __forceinline__ void PublishToWarpgroups() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

}  // namespace phi::inline v1::gpu
