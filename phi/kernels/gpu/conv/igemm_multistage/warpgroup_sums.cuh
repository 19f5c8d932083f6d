// A tile's sums for 16-bit floats, by wgmma straight from the stages.
#pragma once

#include "phi/kernels/gpu/arch/wgmma.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/loader.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace phi::inline v1::gpu::multistage {

template <class T, Tile kTile, bool kAIsKMajor, bool kBIsKMajor>
class WarpgroupSums {
 public:
  // The shuffle tells the compiler that the warp agrees.
  __device__ WarpgroupSums() : group_(__shfl_sync(~0U, threadIdx.x / kGroupThreads, 0)) { Pin(); }

  /// Starts to add the product of two tiles.
  __device__ __forceinline__ void Start(const std::byte* a, const std::byte* b, int /*terms*/) {
    const std::uint64_t first_a =
        Describe<kAIsKMajor>(SharedAddress(a) + group_ * kBlocks * kBlockBytes);
    const std::uint64_t first_b = Describe<kBIsKMajor>(SharedAddress(b));
    warpgroup::Begin();
#pragma unroll
    for (int term = 0; term < kBlockSide; term += 16) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block)
        warpgroup::MultiplyAdd<T, kTile.columns, !kAIsKMajor, !kBIsKMajor>(
            first_a + block * kBlockBytes / kVecBytes + VecsTo<kAIsKMajor>(term),
            first_b + VecsTo<kBIsKMajor>(term), sums_[block]);
    }
    warpgroup::Commit();
  }

  /// Until the last tiles are no longer read, and what this thread has copied since can be.
  __device__ __forceinline__ void Await() {
    PublishSharedMemory();
    warpgroup::Await<0>();
    Pin();
  }

  /// Calls `visit` with a row, a column, and the sums of that column and the next.
  template <class Visit>
  __device__ __forceinline__ void ForEachPair(const Visit& visit) const {
    const int lane = threadIdx.x % kWarpSize;
    const int row = group_ * kBlocks * kBlockSide + threadIdx.x / kWarpSize % 4 * 16 + lane / 4;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
      for (int pair = 0; pair < kTile.columns / 4; ++pair)
        visit(row + block * kBlockSide + pair % 2 * 8, pair / 2 * 8 + lane % 4 * 2,
              Pack<float, 2>{sums_[block][2 * pair], sums_[block][2 * pair + 1]});
    }
  }

 private:
  static constexpr int kGroupThreads = 4 * kWarpSize;
  /// In either order, a tile is blocks of 64 rows or columns by 64 terms.
  static constexpr int kBlockSide = 64;
  static constexpr int kBlockBytes = kBlockSide * kLineBytes;
  /// Of one warpgroup's rows.
  static constexpr int kBlocks = kTile.rows / kBlockSide / (kTile.threads / kGroupThreads);

  template <bool kIsKMajor>
  __device__ static std::uint64_t Describe(std::uint32_t address) {
    // In a cluster, the high bits of an address hold the block's rank.
    constexpr std::uint32_t kOffsetBits = (1 << 18) - 1;
    return warpgroup::DescribeLines(address & kOffsetBits, 8 * kLineBytes,
                                    kIsKMajor ? kVecBytes : kBlockBytes);
  }
  template <bool kIsKMajor>
  __device__ static constexpr int VecsTo(int term) {
    return term * (kIsKMajor ? sizeof(T) : kLineBytes) / kVecBytes;
  }

  __device__ __forceinline__ void Pin() {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) warpgroup::Pin(sums_[block]);
  }

  int group_;
  Pack<float, kTile.columns / 2> sums_[kBlocks] = {};
};

}  // namespace phi::inline v1::gpu::multistage
#endif
