// A tile's sums in true float32, by multiply-adds on a tile in each thread's registers.
#pragma once

#include "phi/kernels/gpu/conv/igemm_multistage/loader.cuh"

namespace phi::inline v1::gpu::multistage {

/// A warp is 8 threads down by 4 across. Each load has four terms of a K-major factor, or four
/// neighbours of another, so the two kinds share their rows or columns out differently.
template <Tile kTile, bool kAIsKMajor, bool kBIsKMajor>
class FloatSums {
 public:
  /// Adds the product of two tiles, of whose terms no more than the first `terms` exist.
  __device__ __forceinline__ void Start(const std::byte* a, const std::byte* b, int terms) {
#pragma unroll 1
    for (int term = 0; term < min(terms, kLineElements); term += kQuad) {
      const auto bs = Load<kBIsKMajor, kAcross>(b, term, ColumnOf);
      const auto as = Load<kAIsKMajor, kDown>(a, term, RowOf);
      // In the order in which `a` arrives, so that little of it is held.
#pragma unroll
      for (int i = 0; i < kDown * kQuad; ++i) {
        const int down = kAIsKMajor ? i / kQuad : i % kDown;
        const int k = kAIsKMajor ? i % kQuad : i / kDown;
#pragma unroll
        for (int across = 0; across < kAcross; ++across)
          sums_[down][across] += as[down][k] * bs[across][k];
      }
    }
  }

  __device__ void Await() {}

  /// Calls `visit` with a row, a column, and the sums of that column and the next.
  template <class Visit>
  __device__ __forceinline__ void ForEachPair(const Visit& visit) const {
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
#pragma unroll
      for (int across = 0; across < kAcross; across += 2)
        visit(RowOf(down), ColumnOf(across),
              Pack<float, 2>{sums_[down][across], sums_[down][across + 1]});
    }
  }

 private:
  static constexpr int kLineElements = kLineBytes / sizeof(float);
  static constexpr int kQuad = kVecBytes / sizeof(float);
  static constexpr int kAcross = 8;
  static constexpr int kDown = kTile.rows * kTile.columns / kTile.threads / kAcross;
  static constexpr int kWarpsAcross = kTile.columns / (4 * kAcross);

  // Each is a thread's own part, and a constant that the swizzle leaves alone where it can.
  __device__ static int RowOf(int down) {
    const int lane = threadIdx.x % kWarpSize / 4;
    const int first = threadIdx.x / kWarpSize / kWarpsAcross * 8 * kDown;
    return first + (kAIsKMajor ? lane + down * 8 : lane * kQuad + down / kQuad * 32 + down % kQuad);
  }
  __device__ static int ColumnOf(int across) {
    const int lane = threadIdx.x % 4;
    const int first = threadIdx.x / kWarpSize % kWarpsAcross * 4 * kAcross;
    return first + (kBIsKMajor ? lane * 2 + across / 2 * 8 + across % 2
                               : lane * kQuad + across / kQuad * 16 + across % kQuad);
  }

  // [row or column][term].
  template <bool kIsKMajor, int kCount, class IndexOf>
  __device__ __forceinline__ static auto Load(const std::byte* tile, unsigned term,
                                              const IndexOf& index_of) {
    using Quad = Pack<float, kQuad>;
    Pack<Quad, kCount> values;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kIsKMajor) {
        const unsigned first = index_of(i % 2);
        values[i] = LoadPack<Quad>(tile + (index_of(i) - first) * kLineBytes +
                                   Swizzle<float, true>(first, term / kQuad));
      } else {
        const unsigned index = index_of(i / kQuad * kQuad);
        const Quad quad = LoadPack<Quad>(
            tile + Swizzle<float, false>(index / kLineElements * kLineElements + term + i % kQuad,
                                         index % kLineElements / kQuad));
#pragma unroll
        for (int j = 0; j < kQuad; ++j) values[i / kQuad * kQuad + j][i % kQuad] = quad[j];
      }
    }
    return values;
  }

  float sums_[kDown][kAcross] = {};
};

}  // namespace phi::inline v1::gpu::multistage
