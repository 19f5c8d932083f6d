// A tile's sums for float32 that may be rounded to TF32, by each warp's tensor-core instructions.
#pragma once

#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/loader.cuh"

namespace phi::inline v1::gpu::multistage {

template <Tile kTile, bool kAIsKMajor, bool kBIsKMajor>
class Tf32Sums {
 public:
  /// Adds the product of two tiles, of whose terms no more than the first `terms` exist.
  __device__ __forceinline__ void Start(const std::byte* a_tile, const std::byte* b_tile,
                                        int terms) {
#pragma unroll 1
    for (int term = 0; term < min(terms, kLineElements); term += 8) {
      Fragment bs[kWarpColumns / 16];
#pragma unroll
      for (int i = 0; i < kWarpColumns / 16; ++i)
        bs[i] = Rounded(Load<kBIsKMajor>(b_tile, FirstColumn() + i * 16, term));
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        const Fragment a = Rounded(Load<kAIsKMajor>(a_tile, FirstRow() + down * 16, term));
#pragma unroll
        for (int i = 0; i < kWarpColumns / 8; ++i)
          MultiplyAddTf32(a, bs[i / 2][i % 2], bs[i / 2][i % 2 + 2], sums_[down][i]);
      }
    }
  }

  __device__ void Await() {}

  /// Calls `visit` with a row, a column, and the sums of that column and the next.
  template <class Visit>
  __device__ __forceinline__ void ForEachPair(const Visit& visit) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
#pragma unroll
      for (int pair = 0; pair < kWarpColumns / 4; ++pair) {
        const Pack<float, 4>& sums = sums_[down][pair / 2];
        visit(FirstRow() + down * 16 + pair % 2 * 8 + lane / 4,
              FirstColumn() + pair / 2 * 8 + lane % 4 * 2,
              Pack<float, 2>{sums[pair % 2 * 2], sums[pair % 2 * 2 + 1]});
      }
    }
  }

 private:
  static constexpr int kLineElements = kLineBytes / sizeof(float);
  static constexpr int kWarpColumns = 32;
  static constexpr int kWarpsAcross = kTile.columns / kWarpColumns;
  /// A warp's rows, in sixteens.
  static constexpr int kDown = kTile.rows / 16 / (kTile.threads / kWarpSize / kWarpsAcross);

  __device__ static int FirstRow() { return threadIdx.x / kWarpSize / kWarpsAcross * kDown * 16; }
  __device__ static int FirstColumn() {
    return threadIdx.x / kWarpSize % kWarpsAcross * kWarpColumns;
  }

  // 16 rows or columns by 8 terms, as the instruction takes its first factor.
  template <bool kIsKMajor>
  __device__ __forceinline__ static Fragment Load(const std::byte* tile, int first, int term) {
    const int lane = threadIdx.x % kWarpSize;
    if constexpr (kIsKMajor) {
      return LoadMatrices(SharedAddress(tile) + first * kLineBytes +
                          Swizzle<Tf32, true>(lane % 16, term / 4 + lane / 16));
    } else {
      const std::byte* block = tile + (first / kLineElements * kLineElements + term) * kLineBytes;
      Fragment fragment;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int element = first % kLineElements + i % 2 * 8 + lane / 4;
        fragment[i] = LoadPack<std::uint32_t>(block + i / 2 * 4 * kLineBytes + element % 4 * 4 +
                                              Swizzle<Tf32, false>(lane % 4, element / 4));
      }
      return fragment;
    }
  }

  // Cutting the bits off would shrink every sum.
  __device__ __forceinline__ static Fragment Rounded(Fragment fragment) {
#pragma unroll
    for (std::uint32_t& bits : fragment.elements) bits = NearestTf32(__uint_as_float(bits));
    return fragment;
  }

  Pack<float, 4> sums_[kDown][kWarpColumns / 8] = {};
};

}  // namespace phi::inline v1::gpu::multistage
