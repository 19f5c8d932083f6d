// Moves regions between a tensor and shared memory. Positions outside the tensor read as zero.
#pragma once

#include "phi/kernels/gpu/conv/region.h"
#include "phi/kernels/gpu/pack.cuh"

namespace phi::inline v1::gpu {

/// The threads that share a box.
struct Team {
  int rank;
  int size;
};

__device__ __forceinline__ std::uint32_t SharedAddress(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Copies an atom, or zeros, without waiting for it.
__device__ __forceinline__ void CopyAtomAsync(void* to, const void* from, bool exists = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)), "l"(from),
               "r"(exists ? kAtomBytes : 0)
               : "memory");
}

__device__ __forceinline__ void AwaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// `Element` is an unsigned integer as wide as the tensor's dtype.
template <class Element>
class RegionMover {
 public:
  /// Moves `channels` from `first_channel` on, or as many as the region holds.
  __device__ RegionMover(const Region& region, const IntDims& box, int first_channel, int channels,
                         std::byte* shared, Team team)
      : region_(region),
        data_(reinterpret_cast<Element*>(region.data) + first_channel * region.channel_stride),
        shared_(shared),
        channels_(channels),
        team_(team) {
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim)
      origin_[dim] = box[dim] * region.steps[dim] + region.shifts[dim];
  }

  /// The region is whole after AwaitCopies and a barrier. `kDepth` items a thread are in flight.
  template <int kDepth>
  __device__ __forceinline__ void Load() const {
    if (region_.access == Region::Access::kAtoms) {
      ForEachAtom([&](std::byte* atom, int offset, bool exists) {
        CopyAtomAsync(atom, exists ? data_ + offset : data_, exists);
      });
    } else if (region_.access == Region::Access::kPixelPairs) {
      LoadItems<2, kDepth>();
    } else {
      LoadItems<1, kDepth>();
    }
  }

  __device__ __forceinline__ void Store() const {
    if (region_.access == Region::Access::kAtoms) {
      ForEachAtom([&](const std::byte* atom, int offset, bool exists) {
        if (exists) StorePack(data_ + offset, LoadPack<Atom>(atom));
      });
    } else if (region_.access == Region::Access::kPixelPairs) {
      StoreItems<2>();
    } else {
      StoreItems<1>();
    }
  }

 private:
  static constexpr int kChannels = kAtomBytes / sizeof(Element);
  using Atom = Pack<Element, kChannels>;

  // Neighbouring pixels of one atom's channels.
  struct Item {
    IntDims at;
    int atom;
    int offset;
    /// 0 if the pixels are outside the tensor.
    int channels;
  };

  __device__ bool Inside(int dim, int at) const {
    return static_cast<unsigned>(origin_[dim] + at) < static_cast<unsigned>(region_.sizes[dim]);
  }
  // Unsigned, since an offset outside the tensor may wrap.
  __device__ unsigned Part(int dim, int at) const {
    return static_cast<unsigned>(origin_[dim] + at) * region_.strides[dim];
  }
  __device__ bool Holds(int x) const {
    return static_cast<unsigned>(x) < static_cast<unsigned>(region_.extents[3]);
  }

  // A thread keeps its column and goes down the rows, so that little is left to compute for each
  // atom.
  template <class Visit>
  __device__ __forceinline__ void ForEachAtom(const Visit& visit) const {
    const int columns = region_.columns.value;
    const int row_step = max(region_.columns.Divide(team_.size), 1);
    const int first_row = region_.columns.Divide(team_.rank);
    if (first_row >= row_step) return;
    for (int column = team_.rank - first_row * columns; column < columns; column += team_.size) {
      int x = column;
      const int atom = region_.atoms.Split(x);
      const bool column_exists = Inside(3, x) && atom * kChannels < channels_;
      std::byte* plane = shared_ + region_.Offset({0, 0, 0, x}, atom);
#pragma unroll 1
      for (int n = 0; n < region_.extents[0]; ++n) {
#pragma unroll 1
        for (int z = 0; z < region_.extents[1]; ++z, plane += region_.pitches[1]) {
          const bool exists = column_exists && Inside(0, n) && Inside(1, z);
          const unsigned start = Part(0, n) + Part(1, z) + Part(3, x) + atom * kChannels;
#pragma unroll 2
          for (int y = first_row; y < region_.extents[2]; y += row_step)
            visit(plane + y * region_.pitches[2], static_cast<int>(start + Part(2, y)),
                  exists && Inside(2, y));
        }
      }
    }
  }

  template <int kPixels>
  __device__ __forceinline__ Item ItemAt(int index) const {
    const BoxDivisor& items = region_.items;
    Item item;
    // Neighbouring threads take whichever of atoms and pixels are neighbours in the tensor.
    const bool atoms_first = kPixels == 1 && region_.channel_stride == 1;
    if (atoms_first) item.atom = region_.atoms.Split(index);
    item.at[3] = items.inner[2].Split(index) * kPixels - (origin_[3] & (kPixels - 1));
    item.at[2] = items.inner[1].Split(index);
    if (!atoms_first) item.atom = region_.atoms.Split(index);
    item.at[1] = items.inner[0].Split(index);
    item.at[0] = index;
    const bool inside = Inside(0, item.at[0]) && Inside(1, item.at[1]) && Inside(2, item.at[2]) &&
                        Inside(3, item.at[3]);
    item.channels = inside ? channels_ - item.atom * kChannels : 0;
    item.offset = static_cast<int>(
        Part(0, item.at[0]) + Part(1, item.at[1]) + Part(2, item.at[2]) + Part(3, item.at[3]) +
        item.atom * kChannels * static_cast<unsigned>(region_.channel_stride));
    return item;
  }

  __device__ int SharedOffset(const Item& item, int pixel) const {
    return Holds(item.at[3] + pixel)
               ? region_.Offset({item.at[0], item.at[1], item.at[2], item.at[3] + pixel}, item.atom)
               : -1;
  }

  template <int kPixels, int kDepth>
  __device__ __forceinline__ void LoadItems() const {
    using Pixels = Word<kPixels * sizeof(Element)>;
    const int count = region_.items.count * region_.atoms.value;
#pragma unroll 1
    for (int first = team_.rank; first < count; first += kDepth * team_.size) {
      Pixels words[kDepth][kChannels];
      int places[kDepth][kPixels];
#pragma unroll
      for (int turn = 0; turn < kDepth; ++turn) {
        const int index = first + turn * team_.size;
        if (index >= count) break;
        const Item item = ItemAt<kPixels>(index);
        const Element* from = data_ + item.offset;
#pragma unroll
        for (int c = 0; c < kChannels; ++c)
          words[turn][c] = c < item.channels
                               ? *reinterpret_cast<const Pixels*>(from + c * region_.channel_stride)
                               : Pixels{};
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel)
          places[turn][pixel] = SharedOffset(item, pixel);
      }
#pragma unroll
      for (int turn = 0; turn < kDepth; ++turn) {
        if (first + turn * team_.size >= count) break;
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          if (places[turn][pixel] >= 0)
            WriteAtom(shared_ + places[turn][pixel], AtomOf(words[turn], pixel));
        }
      }
    }
  }

  template <int kPixels>
  __device__ __forceinline__ void StoreItems() const {
#pragma unroll 1
    for (int index = team_.rank; index < region_.items.count * region_.atoms.value;
         index += team_.size) {
      const Item item = ItemAt<kPixels>(index);
      if (item.channels <= 0) continue;
      uint4 atoms[kPixels];
      bool is_whole = true;
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int place = SharedOffset(item, pixel);
        is_whole &= place >= 0;
        atoms[pixel] = ReadAtom(shared_ + max(place, 0));
      }
      Element* to = data_ + item.offset;
      if (is_whole) {
#pragma unroll
        for (int c = 0; c < kChannels; ++c) {
          if (c < item.channels) StorePack(to + c * region_.channel_stride, ChannelOf(atoms, c));
        }
        continue;
      }
      // The pair straddles the region's edge.
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
#pragma unroll
        for (int c = 0; c < kChannels; ++c) {
          if (Holds(item.at[3] + pixel) && c < item.channels)
            to[c * region_.channel_stride + pixel] = BitCast<Atom>(atoms[pixel])[c];
        }
      }
    }
  }

  template <class Pixels>
  __device__ static uint4 AtomOf(const Pixels (&words)[kChannels], int pixel) {
    Pack<std::uint32_t, 4> atom;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (sizeof(Element) == 2) {
        atom[i] = __byte_perm(words[2 * i], words[2 * i + 1], pixel == 0 ? 0x5410 : 0x7632);
      } else {
        atom[i] = BitCast<Pack<std::uint32_t, sizeof(Pixels) / 4>>(words[i])[pixel];
      }
    }
    return BitCast<uint4>(atom);
  }

  template <int kPixels>
  __device__ static auto ChannelOf(const uint4 (&atoms)[kPixels], int channel) {
    const auto word = [&](int pixel) {
      return BitCast<Pack<std::uint32_t, 4>>(atoms[pixel])[channel * sizeof(Element) / 4];
    };
    if constexpr (sizeof(Element) == 2) {
      return static_cast<Word<2 * kPixels>>(
          __byte_perm(word(0), word(kPixels - 1), channel % 2 == 0 ? 0x5410 : 0x7632));
    } else if constexpr (kPixels == 2) {
      return uint2{word(0), word(1)};
    } else {
      return word(0);
    }
  }

  __device__ void WriteAtom(std::byte* to, uint4 atom) const {
    region_.pitches[3] == kAtomBytes ? StorePack(to, atom) : StorePack(to, uint2{atom.x, atom.y});
  }

  __device__ uint4 ReadAtom(const std::byte* from) const {
    if (region_.pitches[3] == kAtomBytes) return LoadPack<uint4>(from);
    const auto half = LoadPack<uint2>(from);
    return {half.x, half.y, 0, 0};
  }

  const Region& region_;
  Element* data_;
  std::byte* shared_;
  IntDims origin_;
  int channels_;
  Team team_;
};

template <class T>
using MoverOf = RegionMover<Word<sizeof(T)>>;

}  // namespace phi::inline v1::gpu
