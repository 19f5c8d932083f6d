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

/// Hides a value's origin. Otherwise all that follows from it is hoisted out of a kernel's loop
/// over boxes, and takes the registers that its sums need.
__device__ __forceinline__ int Opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// A thread keeps one column of the region and goes down its rows, which leaves little to compute
/// for each access. `Element` is an unsigned integer as wide as the tensor's dtype.
template <class Element>
class RegionMover {
 public:
  /// Moves `channels` from `first_channel` on, or as many as the region holds.
  __device__ RegionMover(const Region& region, const IntDims& box, int first_channel, int channels,
                         std::byte* shared, Team team)
      : region_(region),
        shared_(shared),
        first_channel_(first_channel),
        channels_(channels),
        team_{Opaque(team.rank), team.size} {
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim)
      origin_[dim] = box[dim] * region.steps[dim] + region.shifts[dim];
  }

  /// The region is whole after AwaitCopies and a barrier. `kDepth` rows a thread are in flight.
  /// The rest of the last atom is zeros, or the last channel again.
  template <int kDepth>
  __device__ __forceinline__ void Load() const {
    if (region_.access != Region::Access::kAtoms)
      return WithItemShape(
          [&](auto pixels, auto channels) { LoadItems<pixels, channels, kDepth>(); });
    ForEachColumn<1>([&](const Column& column) {
#pragma unroll 2
      for (int index = column.first_row; index < region_.rows.count; index += column.row_step) {
        const Row row = RowAt(column, index);
        CopyAtomAsync(shared_ + column.places[0] + index * region_.pitches[2],
                      row.exists ? row.data : reinterpret_cast<Element*>(region_.data), row.exists);
      }
    });
  }

  __device__ __forceinline__ void Store() const {
    if (region_.access != Region::Access::kAtoms)
      return WithItemShape([&](auto pixels, auto channels) { StoreItems<pixels, channels>(); });
    ForEachColumn<1>([&](const Column& column) {
#pragma unroll 2
      for (int index = column.first_row; index < region_.rows.count; index += column.row_step) {
        const auto atom = LoadPack<uint4>(shared_ + column.places[0] + index * region_.pitches[2]);
        if (const Row row = RowAt(column, index); row.exists) StorePack(row.data, atom);
      }
    });
  }

 private:
  static constexpr int kAtomChannels = kAtomBytes / sizeof(Element);

  // One atom of a pixel, or of two neighbouring pixels.
  struct Column {
    int first_row;
    int row_step;
    /// Unsigned, since an offset outside the tensor may wrap.
    unsigned offset;
    /// From its first on; at most 0 if it is outside the tensor.
    int channels;
    /// Each pixel's place in the first row; negative if the region does not hold it.
    int places[2];
  };

  struct Row {
    Element* data;
    bool exists;
  };

  __device__ bool Inside(int dim, int at) const {
    return static_cast<unsigned>(origin_[dim] + at) < static_cast<unsigned>(region_.sizes[dim]);
  }
  __device__ unsigned Part(int dim, int at) const {
    return static_cast<unsigned>(origin_[dim] + at) * region_.strides[dim];
  }

  template <class Visit>
  __device__ __forceinline__ void WithItemShape(const Visit& visit) const {
    const auto with_channels = [&](auto pixels) {
      if constexpr (sizeof(Element) == 2) {
        if (region_.pitches[3] < kAtomBytes)
          return visit(pixels, std::integral_constant<int, kAtomChannels / 2>{});
      }
      visit(pixels, std::integral_constant<int, kAtomChannels>{});
    };
    region_.access == Region::Access::kPixelPairs ? with_channels(std::integral_constant<int, 2>{})
                                                  : with_channels(std::integral_constant<int, 1>{});
  }

  template <int kPixels, class Visit>
  __device__ __forceinline__ void ForEachColumn(const Visit& visit) const {
    Column column{team_.rank, max(region_.columns.Divide(team_.size), 1)};
    const int first = region_.columns.Split(column.first_row);
    if (column.first_row >= column.row_step) return;
#pragma unroll 1
    for (int index = first; index < region_.columns.value; index += team_.size) {
      int x = index;
      int atom = index;
      // Neighbouring threads take whichever of atoms and pixels are neighbours in the tensor.
      if (kPixels == 1 && region_.channel_stride == 1) {
        atom = region_.atoms.Split(x);
      } else {
        x = region_.row_items.Split(atom) * kPixels - (origin_[3] & (kPixels - 1));
      }
      column.offset =
          Part(0, 0) + Part(1, 0) + Part(3, x) +
          static_cast<unsigned>(first_channel_ + atom * kAtomChannels) * region_.channel_stride;
      column.channels = Inside(3, x) ? channels_ - atom * kAtomChannels : 0;
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const bool is_held = kPixels == 1 || static_cast<unsigned>(x + pixel) <
                                                 static_cast<unsigned>(region_.extents[3]);
        column.places[pixel] = is_held ? region_.Offset({0, 0, 0, x + pixel}, atom) : -1;
      }
      visit(column);
    }
  }

  __device__ __forceinline__ Row RowAt(const Column& column, int index) const {
    unsigned offset = column.offset;
    int y = index;
    bool exists = Inside(0, 0) && Inside(1, 0);
    if (region_.rows.count > region_.extents[2]) {
      y = region_.rows.inner[1].Split(index);
      const int z = region_.rows.inner[0].Split(index);
      offset += index * static_cast<unsigned>(region_.strides[0]) +
                z * static_cast<unsigned>(region_.strides[1]);
      exists = Inside(0, index) && Inside(1, z);
    }
    return {reinterpret_cast<Element*>(region_.data) + static_cast<int>(offset + Part(2, y)),
            exists && Inside(2, y) && column.channels > 0};
  }

  // A size that is not a constant makes this one multiply-add, and not a shift in two halves.
  __device__ Element* Advance(Element* pointer, int offset) const {
    return reinterpret_cast<Element*>(reinterpret_cast<std::byte*>(pointer) +
                                      std::int64_t{offset} * region_.element_bytes);
  }

  template <int kPixels, int kChannels, int kDepth>
  __device__ __forceinline__ void LoadItems() const {
    using Pixels = Word<kPixels * sizeof(Element)>;
    ForEachColumn<kPixels>([&](const Column& column) {
      int offsets[kChannels] = {};
#pragma unroll
      for (int c = 0; c < kChannels; ++c)
        offsets[c] = min(c, column.channels - 1) * region_.channel_stride;
#pragma unroll 1
      for (int first = column.first_row; first < region_.rows.count;
           first += kDepth * column.row_step) {
        // Left undefined past the last row, these would count as live all through the kernel.
        Pixels words[kDepth][kChannels] = {};
#pragma unroll
        for (int turn = 0; turn < kDepth; ++turn) {
          const int index = first + turn * column.row_step;
          if (index >= region_.rows.count) break;
          const Row row = RowAt(column, index);
          if (!row.exists) continue;
#pragma unroll
          for (int c = 0; c < kChannels; ++c)
            words[turn][c] = LoadPack<Pixels>(Advance(row.data, offsets[c]));
        }
#pragma unroll
        for (int turn = 0; turn < kDepth; ++turn) {
          const int index = first + turn * column.row_step;
          if (index >= region_.rows.count) break;
#pragma unroll
          for (int pixel = 0; pixel < kPixels; ++pixel) {
            if (column.places[pixel] >= 0)
              StorePack(shared_ + column.places[pixel] + index * region_.pitches[2],
                        PixelOf(words[turn], pixel));
          }
        }
      }
    });
  }

  template <int kPixels, int kChannels>
  __device__ __forceinline__ void StoreItems() const {
    using Atom = Pack<Element, kChannels>;
    ForEachColumn<kPixels>([&](const Column& column) {
      // Otherwise a pair straddles the region's edge.
      const bool is_whole = (column.places[0] | column.places[kPixels - 1]) >= 0;
#pragma unroll 1
      for (int index = column.first_row; index < region_.rows.count; index += column.row_step) {
        const auto read = [&](int pixel) {
          return LoadPack<Word<sizeof(Atom)>>(shared_ + column.places[pixel] +
                                              index * region_.pitches[2]);
        };
        const Row row = RowAt(column, index);
        if (!row.exists) continue;
        if (is_whole) {
          const Word<sizeof(Atom)> atoms[] = {read(0), read(kPixels - 1)};
#pragma unroll
          for (int c = 0; c < kChannels; ++c) {
            if (c < column.channels)
              StorePack(Advance(row.data, c * region_.channel_stride),
                        ChannelOf<kPixels>(atoms, c));
          }
        } else if (const int pixel = column.places[0] < 0 ? 1 : 0;
                   max(column.places[0], column.places[kPixels - 1]) >= 0) {
          const std::byte* atom = shared_ + max(column.places[0], column.places[kPixels - 1]) +
                                  index * region_.pitches[2];
#pragma unroll 1
          for (int c = 0; c < min(column.channels, kChannels); ++c)
            row.data[c * region_.channel_stride + pixel] =
                reinterpret_cast<const Element*>(atom)[c];
        }
      }
    });
  }

  template <class Pixels, int kChannels>
  __device__ static auto PixelOf(const Pixels (&words)[kChannels], int pixel) {
    if constexpr (sizeof(Element) == 2) {
      Pack<std::uint32_t, kChannels / 2> pairs;
#pragma unroll
      for (int i = 0; i < kChannels / 2; ++i)
        pairs[i] = __byte_perm(words[2 * i], words[2 * i + 1], pixel == 0 ? 0x5410 : 0x7632);
      return pairs;
    } else {
      Pack<Element, kChannels> atom;
#pragma unroll
      for (int c = 0; c < kChannels; ++c)
        atom[c] = BitCast<Pack<Element, sizeof(Pixels) / sizeof(Element)>>(words[c])[pixel];
      return atom;
    }
  }

  template <int kPixels, class Atom>
  __device__ static auto ChannelOf(const Atom (&atoms)[2], int channel) {
    using Unit = std::conditional_t<sizeof(Element) == 2, std::uint32_t, Element>;
    const auto unit = [&](int pixel) {
      return BitCast<Pack<Unit, sizeof(Atom) / sizeof(Unit)>>(
          atoms[pixel])[channel * sizeof(Element) / sizeof(Unit)];
    };
    if constexpr (sizeof(Element) == 2) {
      return static_cast<Word<2 * kPixels>>(
          __byte_perm(unit(0), unit(1), channel % 2 == 0 ? 0x5410 : 0x7632));
    } else if constexpr (kPixels == 2) {
      return Pack<Element, 2>{unit(0), unit(1)};
    } else {
      return unit(0);
    }
  }

  const Region& region_;
  std::byte* shared_;
  IntDims origin_;
  int first_channel_;
  int channels_;
  Team team_;
};

template <class T>
using MoverOf = RegionMover<Word<sizeof(T)>>;

}  // namespace phi::inline v1::gpu
