// Hopper's matrix products, which four warps issue together and which run while they go on.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace phi::inline v1::gpu::warpgroup {

inline constexpr int kMaxColumns = 256;

/// A thread's part of 64 rows. Each 8 columns have four sums, as a warp's MultiplyAdd lays them
/// out.
using Sums = Pack<float, kMaxColumns / 2>;

/// A matrix as blocks of 8 columns by 8 terms, of 128 bytes each: both halves of the sum, then the
/// next columns.
__device__ __forceinline__ std::uint64_t DescribeBlocks(std::uint32_t address) {
  return (address >> 4) | std::uint64_t{128 >> 4} << 16 | std::uint64_t{256 >> 4} << 32;
}

/// A matrix as swizzled lines of 128 or 64 bytes, with `group_bytes` from each 8 lines to the
/// next 8. Where lines are terms, each holds 64 columns, and the next 64 are `block_bytes` on. The
/// swizzle is a function of the address, so the matrix may start on any line.
template <int kLineBytes = 128>
__device__ __forceinline__ std::uint64_t DescribeLines(std::uint32_t address,
                                                       std::uint32_t group_bytes,
                                                       std::uint32_t block_bytes = 16) {
  constexpr std::uint32_t kSwizzle = kLineBytes == 128 ? 1 : 2;
  return (address >> 4) | block_bytes >> 4 << 16 |
         std::uint64_t{group_bytes >> 4 | kSwizzle << 30} << 32;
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

/// Changes the registers of each of the warpgroup's threads to so many. Taking waits for a return.
template <int kRegisters>
__device__ __forceinline__ void TakeRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
__device__ __forceinline__ void ReturnRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Keeps the compiler from moving a use of the sums across this point.
template <int kSize>
__device__ __forceinline__ void Pin(Pack<float, kSize>& sums) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kSize>
__device__ __forceinline__ void Pin(Pack<std::int32_t, kSize>& sums) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

// The instruction names each of its sums.
#define PHI_SUMS_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define PHI_SUMS_32 PHI_SUMS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define PHI_SUMS_48 PHI_SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define PHI_SUMS_64 PHI_SUMS_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define PHI_SUMS_80 PHI_SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define PHI_SUMS_96 PHI_SUMS_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define PHI_SUMS_112 PHI_SUMS_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define PHI_SUMS_128 PHI_SUMS_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define PHI_SUMS_144 PHI_SUMS_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define PHI_SUMS_160 PHI_SUMS_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define PHI_SUMS_176 PHI_SUMS_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define PHI_SUMS_192 PHI_SUMS_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define PHI_SUMS_208 PHI_SUMS_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define PHI_SUMS_224 PHI_SUMS_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define PHI_SUMS_240 PHI_SUMS_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define PHI_SUMS_256 PHI_SUMS_240 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define PHI_SUM(i) "+f"(s[i])
#define PHI_8_SUMS(i)                                                                         \
  PHI_SUM(i), PHI_SUM(i + 1), PHI_SUM(i + 2), PHI_SUM(i + 3), PHI_SUM(i + 4), PHI_SUM(i + 5), \
      PHI_SUM(i + 6), PHI_SUM(i + 7)
#define PHI_32_SUMS(i) PHI_8_SUMS(i), PHI_8_SUMS(i + 8), PHI_8_SUMS(i + 16), PHI_8_SUMS(i + 24)
#define PHI_OPCODE(columns, depth, type)                                        \
  "wgmma.mma_async.sync.aligned.m64n" #columns "k" #depth ".f32." type "." type \
  " {" PHI_SUMS_##columns "}, "
#define PHI_WGMMA(columns, factors, ...)                                \
  if constexpr (kColumns == columns && std::same_as<T, Float16>)        \
    asm volatile(PHI_OPCODE(columns, 16, "f16") factors : __VA_ARGS__); \
  if constexpr (kColumns == columns && std::same_as<T, BFloat16>)       \
  asm volatile(PHI_OPCODE(columns, 16, "bf16") factors : __VA_ARGS__)

/// s += a [64, 16] times b [16, kColumns], with each warp's rows of a in its registers.
template <class T, int kColumns>
__device__ __forceinline__ void MultiplyAdd(const Pack<std::uint32_t, 4>& a, std::uint64_t b,
                                            float* s) {
  static_assert(kColumns == 32 || kColumns == 64);
#define PHI_FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
  PHI_WGMMA(32, "{%16, %17, %18, %19}, %20, 1, 1, 1, 0;", PHI_8_SUMS(0), PHI_8_SUMS(8)
            : PHI_FACTORS);
  PHI_WGMMA(64, "{%32, %33, %34, %35}, %36, 1, 1, 1, 0;", PHI_32_SUMS(0) : PHI_FACTORS);
#undef PHI_FACTORS
}

/// The same, with both factors in shared memory. A line is one row or column, unless that factor's
/// lines are terms. The sums are either just enough, or enough for any number of columns.
/// Floats are taken as TF32, with 8 terms, and only in the plainest of these forms.
template <class T, int kColumns, bool kLinesOfAAreTerms = false,
          bool kLinesOfBAreTerms = kLinesOfAAreTerms, int kSums>
__device__ __forceinline__ void MultiplyAdd(std::uint64_t a, std::uint64_t b,
                                            Pack<float, kSums>& s) {
  static_assert(kColumns % 16 == 0 && kColumns >= 64 && kColumns <= kMaxColumns);
  static_assert(kIsHalf<T> ||
                (kSums == kMaxColumns / 2 && !kLinesOfAAreTerms && !kLinesOfBAreTerms));
  static_assert(kSums == kMaxColumns / 2 || (kSums == kColumns / 2 && kColumns % 64 == 0));
#define PHI_FACTORS "l"(a), "l"(b), "n"(int{kLinesOfAAreTerms}), "n"(int{kLinesOfBAreTerms})
  if constexpr (kSums == 32) {
    PHI_WGMMA(64, "%32, %33, 1, 1, 1, %34, %35;", PHI_32_SUMS(0) : PHI_FACTORS);
  } else if constexpr (kSums == 64) {
    PHI_WGMMA(128, "%64, %65, 1, 1, 1, %66, %67;", PHI_32_SUMS(0), PHI_32_SUMS(32) : PHI_FACTORS);
  } else if constexpr (kSums == 96) {
    PHI_WGMMA(192, "%96, %97, 1, 1, 1, %98, %99;", PHI_32_SUMS(0), PHI_32_SUMS(32), PHI_32_SUMS(64)
              : PHI_FACTORS);
  } else {
#define PHI_128_SUMS PHI_32_SUMS(0), PHI_32_SUMS(32), PHI_32_SUMS(64), PHI_32_SUMS(96)
#define PHI_CASE(columns)                                              \
  if constexpr (kColumns == columns && std::same_as<T, float>)         \
    asm volatile(PHI_OPCODE(columns, 8, "tf32") "%128, %129, 1, 1, 1;" \
                 : PHI_128_SUMS                                        \
                 : "l"(a), "l"(b));                                    \
  PHI_WGMMA(columns, "%128, %129, 1, 1, 1, %130, %131;", PHI_128_SUMS : PHI_FACTORS)
    PHI_CASE(64);
    PHI_CASE(80);
    PHI_CASE(96);
    PHI_CASE(112);
    PHI_CASE(128);
    PHI_CASE(144);
    PHI_CASE(160);
    PHI_CASE(176);
    PHI_CASE(192);
    PHI_CASE(208);
    PHI_CASE(224);
    PHI_CASE(240);
    PHI_CASE(256);
#undef PHI_CASE
#undef PHI_128_SUMS
  }
#undef PHI_FACTORS
}

#undef PHI_SUM
#define PHI_SUM(i) "+r"(s[i])

/// The int8 product of a [64, 32] and b [32, 256]. It replaces the sums unless it `adds`.
__device__ __forceinline__ void MultiplyInt8(std::uint64_t a, std::uint64_t b, bool adds,
                                             Pack<std::int32_t, kMaxColumns / 2>& s) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %130, 0; "
      "wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {" PHI_SUMS_256 "}, %128, %129, adds; }"
      : PHI_32_SUMS(0), PHI_32_SUMS(32), PHI_32_SUMS(64), PHI_32_SUMS(96)
      : "l"(a), "l"(b), "r"(int{adds}));
}

/// The same, with 128 columns.
__device__ __forceinline__ void MultiplyInt8(std::uint64_t a, std::uint64_t b, bool adds,
                                             Pack<std::int32_t, 64>& s) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %66, 0; "
      "wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {" PHI_SUMS_128 "}, %64, %65, adds; }"
      : PHI_32_SUMS(0), PHI_32_SUMS(32)
      : "l"(a), "l"(b), "r"(int{adds}));
}

#undef PHI_SUM
#undef PHI_WGMMA
#undef PHI_OPCODE
#undef PHI_32_SUMS
#undef PHI_8_SUMS

}  // namespace phi::inline v1::gpu::warpgroup
#endif
