// Moves shared tiles between a tensor and shared memory. Positions outside the tensor read as zero.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

/// The threads that share a box.
struct ThreadGroup {
  int rank;
  int size;
};

/// Hides a value's origin. Otherwise all that follows from it is hoisted out of a kernel's loop
/// over boxes, and takes the registers that its sums need.
__device__ __forceinline__ int Opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// A thread keeps one column of the shared tile and goes down its rows, which leaves little to
/// compute for each access. `Element` is an unsigned integer as wide as the tensor's dtype.
template <class Element>
class SharedTileMover {
 public:
  /// Moves `channels` from `first_channel` on, or as many as the shared tile holds. The other
  /// channels read as zeros, and so do whole vectors before the tensor's first.
  __device__ SharedTileMover(const SharedTile& shared_tile, const IntDims& box, int first_channel,
                             int channels, std::byte* shared, ThreadGroup team)
      : tile_(shared_tile),
        shared_(shared),
        first_channel_(first_channel),
        channels_(channels),
        team_{Opaque(team.rank), team.size} {
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim)
      origin_[dim] = box[dim] * shared_tile.steps[dim] + shared_tile.shifts[dim];
  }

  /// The shared tile is whole after AwaitCopies and a barrier. `kDepth` rows a thread are in
  /// flight.
  template <int kDepth>
  __device__ __forceinline__ void Load() const {
    if (tile_.access != SharedTile::Access::kVecs)
      return WithItemShape(
          [&](auto pixels, auto channels) { LoadItems<pixels, channels, kDepth>(); });
    ForEachVec([&](std::byte* vec, const Row& row) {
      CopyVecAsync(vec, row.exists ? static_cast<const void*>(row.data) : tile_.data, row.exists);
    });
  }

  /// Asks L2 for the rows of an image of up to four channels, which make Load's reads short.
  __device__ __forceinline__ void Prefetch() const {
    constexpr int kLine = 128 / sizeof(Element);
    constexpr int kRowThreads = 4;
    const int first = max(origin_[3], 0);
    const int end = min(origin_[3] + tile_.extents[3], tile_.sizes[3]) * tile_.strides[3];
    const Column column{
        0, 0,
        Part(0, 0) + Part(1, 0) + static_cast<unsigned>(first_channel_ * tile_.channel_stride), 1};
#pragma unroll 1
    for (int index = team_.rank / kRowThreads; index < tile_.rows.count;
         index += team_.size / kRowThreads) {
      const Row row = RowAt(column, index);
      // A row's threads take a channel each, or else take turns along it.
      const int turn = team_.rank % kRowThreads;
      const bool is_last = tile_.channel_stride == 1;
      if (!row.exists || (!is_last && turn >= channels_)) continue;
#pragma unroll 1
      for (int at = first * tile_.strides[3] + (is_last ? turn * kLine : 0); at < end;
           at += is_last ? kRowThreads * kLine : kLine)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(
            row.data + (is_last ? 0 : turn * tile_.channel_stride) + at));
    }
  }

  __device__ __forceinline__ void Store() const {
    if (tile_.access != SharedTile::Access::kVecs)
      return WithItemShape([&](auto pixels, auto channels) { StoreItems<pixels, channels>(); });
    ForEachVec([&](const std::byte* vec, const Row& row) {
      const auto bits = LoadPack<uint4>(vec);
      if (row.exists) StorePack(row.data, bits);
    });
  }

 private:
  static constexpr int kVecChannels = kVecBytes / sizeof(Element);

  // One vector of a pixel, or of two neighbouring pixels.
  struct Column {
    int first_row;
    int row_step;
    /// Unsigned, since an offset outside the tensor may wrap.
    unsigned offset;
    /// From its first on; at most 0 if it is outside the tensor.
    int channels;
    /// Each pixel's place in the first row; negative if the shared tile does not hold it.
    int places[2];
  };

  struct Row {
    Element* data;
    bool exists;
  };

  __device__ bool Inside(int dim, int at) const {
    return static_cast<unsigned>(origin_[dim] + at) < static_cast<unsigned>(tile_.sizes[dim]);
  }
  __device__ unsigned Part(int dim, int at) const {
    return static_cast<unsigned>(origin_[dim] + at) * tile_.strides[dim];
  }

  template <class Visit>
  __device__ __forceinline__ void WithItemShape(const Visit& visit) const {
    const auto with_channels = [&](auto pixels) {
      if constexpr (sizeof(Element) == 2) {
        if (tile_.pitches[3] < kVecBytes)
          return visit(pixels, std::integral_constant<int, kVecChannels / 2>{});
      }
      visit(pixels, std::integral_constant<int, kVecChannels>{});
    };
    tile_.access == SharedTile::Access::kPixelPairs
        ? with_channels(std::integral_constant<int, 2>{})
        : with_channels(std::integral_constant<int, 1>{});
  }

  template <int kPixels, class Visit>
  __device__ __forceinline__ void ForEachColumn(const Visit& visit) const {
    Column column{team_.rank, max(tile_.columns.Divide(team_.size), 1)};
    const int first = tile_.columns.Split(column.first_row);
    if (column.first_row >= column.row_step) return;
#pragma unroll 1
    for (int index = first; index < tile_.columns.value; index += team_.size) {
      int x = index;
      int vec = index;
      // Neighbouring threads take whichever of vectors and pixels are neighbours in the tensor.
      if (kPixels == 1 && tile_.channel_stride == 1) {
        vec = tile_.vecs.Split(x);
      } else {
        x = tile_.row_items.Split(vec) * kPixels - (origin_[3] & (kPixels - 1));
      }
      column.offset =
          Part(0, 0) + Part(1, 0) + Part(3, x) +
          static_cast<unsigned>(first_channel_ + vec * kVecChannels) * tile_.channel_stride;
      column.channels = Inside(3, x) && first_channel_ + vec * kVecChannels >= 0
                            ? channels_ - vec * kVecChannels
                            : 0;
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const bool is_held = kPixels == 1 || static_cast<unsigned>(x + pixel) <
                                                 static_cast<unsigned>(tile_.extents[3]);
        column.places[pixel] = is_held ? tile_.Offset({0, 0, 0, x + pixel}, vec) : -1;
      }
      visit(column);
    }
  }

  __device__ __forceinline__ Row RowAt(const Column& column, int index) const {
    unsigned offset = column.offset;
    int y = index;
    bool exists = Inside(0, 0) && Inside(1, 0);
    if (tile_.rows.count > tile_.extents[2]) {
      y = tile_.rows.inner[1].Split(index);
      const int z = tile_.rows.inner[0].Split(index);
      offset += index * static_cast<unsigned>(tile_.strides[0]) +
                z * static_cast<unsigned>(tile_.strides[1]);
      exists = Inside(0, index) && Inside(1, z);
    }
    return {reinterpret_cast<Element*>(tile_.data) + static_cast<int>(offset + Part(2, y)),
            exists && Inside(2, y) && column.channels > 0};
  }

  template <class Visit>
  __device__ __forceinline__ void ForEachVec(const Visit& visit) const {
    ForEachColumn<1>([&](const Column& column) {
      std::byte* vec = shared_ + column.places[0] + column.first_row * tile_.pitches[2];
      const int vec_step = column.row_step * tile_.pitches[2];
      if (tile_.rows.count > tile_.extents[2]) {
#pragma unroll 2
        for (int index = column.first_row; index < tile_.rows.count;
             index += column.row_step, vec += vec_step)
          visit(vec, RowAt(column, index));
        return;
      }
      // Within one plane, everything moves by a constant.
      const unsigned height =
          column.channels > 0 && Inside(0, 0) && Inside(1, 0) ? tile_.sizes[2] : 0;
      const std::int64_t data_step = std::int64_t{column.row_step} * tile_.strides[2];
      int y = origin_[2] + column.first_row;
      Element* data = reinterpret_cast<Element*>(tile_.data) + static_cast<int>(column.offset) +
                      std::int64_t{y} * tile_.strides[2];
#pragma unroll 1
      for (; y < origin_[2] + tile_.extents[2];
           y += column.row_step, vec += vec_step, data += data_step)
        visit(vec, Row{data, static_cast<unsigned>(y) < height});
    });
  }

  // A size that is not a constant makes this one multiply-add, and not a shift in two halves.
  __device__ Element* Advance(Element* pointer, int offset) const {
    return reinterpret_cast<Element*>(reinterpret_cast<std::byte*>(pointer) +
                                      std::int64_t{offset} * tile_.element_bytes);
  }

  template <int kPixels, int kChannels, int kDepth>
  __device__ __forceinline__ void LoadItems() const {
    using Pixels = Word<kPixels * sizeof(Element)>;
    ForEachColumn<kPixels>([&](const Column& column) {

#pragma unroll 1
      for (int first = column.first_row; first < tile_.rows.count;
           first += kDepth * column.row_step) {
        // Left undefined past the last row, these would count as live all through the kernel.
        Pixels words[kDepth][kChannels] = {};
#pragma unroll
        for (int turn = 0; turn < kDepth; ++turn) {
          const int index = first + turn * column.row_step;
          if (index >= tile_.rows.count) break;
          const Row row = RowAt(column, index);
          if (!row.exists) continue;
#pragma unroll
          for (int c = 0; c < kChannels; ++c) {
            if (c < column.channels)
              words[turn][c] = LoadPack<Pixels>(Advance(row.data, c * tile_.channel_stride));
          }
        }
#pragma unroll
        for (int turn = 0; turn < kDepth; ++turn) {
          const int index = first + turn * column.row_step;
          if (index >= tile_.rows.count) break;
#pragma unroll
          for (int pixel = 0; pixel < kPixels; ++pixel) {
            if (column.places[pixel] >= 0)
              StorePack(shared_ + column.places[pixel] + index * tile_.pitches[2],
                        PixelOf(words[turn], pixel));
          }
        }
      }
    });
  }

  template <int kPixels, int kChannels>
  __device__ __forceinline__ void StoreItems() const {
    using Vec = Pack<Element, kChannels>;
    ForEachColumn<kPixels>([&](const Column& column) {
      // Otherwise a pair straddles the shared tile's edge.
      const bool is_whole = (column.places[0] | column.places[kPixels - 1]) >= 0;
#pragma unroll 1
      for (int index = column.first_row; index < tile_.rows.count; index += column.row_step) {
        const auto read = [&](int pixel) {
          return LoadPack<Word<sizeof(Vec)>>(shared_ + column.places[pixel] +
                                             index * tile_.pitches[2]);
        };
        const Row row = RowAt(column, index);
        if (!row.exists) continue;
        if (is_whole) {
          const Word<sizeof(Vec)> vecs[] = {read(0), read(kPixels - 1)};
#pragma unroll
          for (int c = 0; c < kChannels; ++c) {
            if (c < column.channels)
              StorePack(Advance(row.data, c * tile_.channel_stride), ChannelOf<kPixels>(vecs, c));
          }
        } else if (const int pixel = column.places[0] < 0 ? 1 : 0;
                   max(column.places[0], column.places[kPixels - 1]) >= 0) {
          const std::byte* vec = shared_ + max(column.places[0], column.places[kPixels - 1]) +
                                 index * tile_.pitches[2];
#pragma unroll 1
          for (int c = 0; c < min(column.channels, kChannels); ++c)
            row.data[c * tile_.channel_stride + pixel] = reinterpret_cast<const Element*>(vec)[c];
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
      Pack<Element, kChannels> vec;
#pragma unroll
      for (int c = 0; c < kChannels; ++c)
        vec[c] = BitCast<Pack<Element, sizeof(Pixels) / sizeof(Element)>>(words[c])[pixel];
      return vec;
    }
  }

  template <int kPixels, class Vec>
  __device__ static auto ChannelOf(const Vec (&vecs)[2], int channel) {
    using Unit = std::conditional_t<sizeof(Element) == 2, std::uint32_t, Element>;
    const auto unit = [&](int pixel) {
      return BitCast<Pack<Unit, sizeof(Vec) / sizeof(Unit)>>(
          vecs[pixel])[channel * sizeof(Element) / sizeof(Unit)];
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

  const SharedTile& tile_;
  std::byte* shared_;
  IntDims origin_;
  int first_channel_;
  int channels_;
  ThreadGroup team_;
};

template <class T>
using MoverOf = SharedTileMover<Word<sizeof(T)>>;

}  // namespace phi::inline v1::gpu
