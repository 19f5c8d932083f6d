// Gathers a factor's tiles into shared memory.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/kernel.h"

namespace phi::inline v1::gpu::multistage {

inline constexpr int kLineVecs = kLineBytes / kVecBytes;

/// Calls `visit(i, site, left)` for `kCount` indices that are `step` apart. `left` counts the
/// elements from that one to the end of its inner digit, and is 0 or less where there is none.
template <int kCount, class Visit>
__device__ __forceinline__ void Locate(const Space& space, const Steps& steps, int first, int step,
                                       const Visit& visit) {
  if (space.is_linear) {
#pragma unroll
    for (int i = 0, index = first; i < kCount; ++i, index += step)
      visit(i, Site{steps.plain.offset * index, 0}, space.count - index);
    return;
  }
#pragma unroll
  for (int i = 0, index = first; i < kCount; ++i, index += step) {
    int outer = index;
    const int inner = space.pitch.Split(outer);
    int z = space.volume_is_inner ? inner : outer;
    const int x = space.width.Split(z);
    const int y = space.height.Split(z);
    const std::uint32_t plain = steps.plain.offset * (space.volume_is_inner ? outer : inner);
    visit(i, Site{plain, 0} + steps.volume[0] * z + steps.volume[1] * y + steps.volume[2] * x,
          index < space.count ? space.inner - inner : 0);
  }
}

/// Where a line's vector lies. It is wgmma's swizzle, but for 32-bit lines that are terms: TF32
/// reads four of those at a time, and float32 one.
template <class Arithmetic, bool kIsKMajor>
__device__ __forceinline__ int Swizzle(unsigned line, unsigned vec) {
  const unsigned mask = kIsHalf<Arithmetic> || kIsKMajor ? line % 8
                        : std::same_as<Arithmetic, Tf32> ? line % 4 * 2
                                                         : 0;
  return line * kLineBytes + (vec ^ mask) * kVecBytes;
}

/// A tile has `kExtent` rows or columns. If it is K-major, each is a line. Otherwise each term is a
/// line, and a tile that is wider than a line is several blocks of them.
///
/// cp.async cannot move a 16-bit vector that is aligned to less than 8 bytes. So its thread copies
/// the two aligned vectors that hold it, the second to a spare tile, and shifts them once they
/// land.
template <class Arithmetic, int kExtent, int kThreads, bool kIsKMajor>
class Loader {
 public:
  using T = ElementOf<Arithmetic>;

  __device__ Loader(const Operand& operand, const Space& space, Role role, int first, Site origin)
      : operand_(operand),
        origin_(origin),
        place_(Swizzle<Arithmetic, kIsKMajor>(threadIdx.x / kLineVecs, threadIdx.x % kLineVecs)) {
    kIsKMajor ? LocateLines(space, role, first) : LocateVecs(space, role, first);
  }

  __device__ __forceinline__ void Load(const Space& terms, int first, std::byte* tile) {
    kIsKMajor ? LocateVecs(terms, kTerms, first) : LocateLines(terms, kTerms, first);
    if (operand_.width == kVecElements) {
      CopyInPieces<kVecBytes>(tile);
    } else if (operand_.width == kVecElements / 2) {
      CopyInPieces<kVecBytes / 2>(tile);
    } else if constexpr (sizeof(T) == 4) {
      CopyInPieces<sizeof(T)>(tile);
    } else {
      CopyAround(tile);
    }
  }

  /// Once this thread's copies to the tile have landed.
  __device__ __forceinline__ void Realign(std::byte* tile) const {
    if (sizeof(T) == 4 || operand_.width >= kVecElements / 2) return;
    const std::uint32_t shifts = ShiftsOf(tile);
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      std::byte* const place = tile + place_ + copy * kThreads * kVecBytes;
      auto words = BitCast<Pack<std::uint32_t, 8>>(
          Pack<uint4, 2>{{LoadPack<uint4>(place), LoadPack<uint4>(place + kTileBytes)}});
      const std::uint32_t shift = shifts >> copy * 4;
#pragma unroll
      for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
      for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
      Pack<std::uint32_t, 4> vec;
#pragma unroll
      for (int i = 0; i < 4; ++i) vec[i] = __funnelshift_r(words[i], words[i + 1], shift * 8);
      StorePack(place, vec);
    }
  }

 private:
  static constexpr int kTileBytes = kExtent * kLineBytes;
  static constexpr int kVecElements = kVecBytes / sizeof(T);
  static constexpr int kLineElements = kLineBytes / sizeof(T);
  static constexpr int kLinesAtOnce = kThreads / kLineVecs;
  /// A thread copies each of its vectors on each of its lines.
  static constexpr int kLines = (kIsKMajor ? kExtent : kLineElements) / kLinesAtOnce;
  static constexpr int kVecs = kIsKMajor ? 1 : kExtent / kLineElements;
  static constexpr int kCopies = kLines * kVecs;
  static_assert(kCopies >= 1 && kCopies <= 8, "a word has room for eight shifts");

  __device__ __forceinline__ void LocateLines(const Space& space, Role role, int first) {
    Locate<kLines>(space, operand_.steps[role], first + threadIdx.x / kLineVecs, kLinesAtOnce,
                   [&](int i, Site site, int left) {
                     lines_[i] = {site.offset, left > 0 ? site.position + Operand::kExists : 0};
                   });
  }

  __device__ __forceinline__ void LocateVecs(const Space& space, Role role, int first) {
    Locate<kVecs>(space, operand_.steps[role], first + threadIdx.x % kLineVecs * kVecElements,
                  kLineElements, [&](int i, Site site, int left) {
                    vecs_[i] = site + origin_;
                    left_[i] = left;
                  });
  }

  // `copy` gets its number, its place, its source and how many elements exist from there on.
  template <class Copy>
  __device__ __forceinline__ void ForEachCopy(std::byte* tile, const Copy& copy) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const Site site = vecs_[i / kLines] + lines_[i % kLines];
      const T* from = static_cast<const T*>(operand_.data) + static_cast<int>(site.offset);
      copy(i, tile + place_ + i * kThreads * kVecBytes, reinterpret_cast<const std::byte*>(from),
           operand_.Holds(site.position) ? left_[i / kLines] : 0);
    }
  }

  template <int kPieceBytes>
  __device__ __forceinline__ void CopyInPieces(std::byte* tile) const {
    ForEachCopy(tile, [](int /*copy*/, std::byte* to, const std::byte* from, int left) {
#pragma unroll
      for (int at = 0; at < kVecBytes; at += kPieceBytes)
        CopyPieceAsync<kPieceBytes>(to + at, from + at, left > at / static_cast<int>(sizeof(T)));
    });
  }

  __device__ __forceinline__ void CopyAround(std::byte* tile) const {
    std::uint32_t shifts = 0;
    ForEachCopy(tile, [&](int copy, std::byte* to, const std::byte* from, int left) {
      const int shift = reinterpret_cast<std::uintptr_t>(from) % kVecBytes;
      const int end = left > 0 ? shift + min(left, kVecElements) * static_cast<int>(sizeof(T)) : 0;
      CopyBytesThroughL1Async(to, from - shift, min(end, kVecBytes));
      CopyBytesThroughL1Async(to + kTileBytes, from - shift + kVecBytes, max(end - kVecBytes, 0));
      shifts |= shift << copy * 4;
    });
    ShiftsOf(tile) = shifts;
  }

  __device__ static std::uint32_t& ShiftsOf(std::byte* tile) {
    return reinterpret_cast<std::uint32_t*>(tile + 2 * kTileBytes)[threadIdx.x];
  }

  const Operand& operand_;
  Site origin_;
  int place_;
  Site lines_[kLines];
  Site vecs_[kVecs];
  int left_[kVecs];
};

}  // namespace phi::inline v1::gpu::multistage
