// The kernel's tiles: which part of the result each is, and how it gets there.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/conv/igemm_sm90/kernel.h"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"

namespace phi::inline v1::gpu {

/// The channels of one block.
struct Sm90Block {
  __device__ Sm90Block(const Sm90Params& params, int index) {
    const int most = params.rows >> params.fold_log2;
    const int skipped = params.bundle_blocks.Split(index) * most;
    first_source = index * params.bundle_sources;
    first_result = index * params.bundle_results + skipped;
    results = min(min(most, params.bundle_results - skipped), params.results - first_result);
  }

  int first_source;
  int first_result;
  int results;
};

struct Sm90Tile {
  __device__ Sm90Tile(const Sm90Params& params, int index) {
    // Phases differ in length, so a thread block takes them in turn.
    int job = params.jobs.Split(index);
    job += params.grid.Divide(index * params.jobs.value);
    block = params.jobs.Split(job);
    phase = params.phase_count.Split(block);
    box = params.boxes.Split(index);
  }

  IntDims box;
  int block;
  int phase;
};

/// A row's result channel within its block.
__device__ __forceinline__ int ChannelOfRow(const Sm90Params& params, int row) {
  return (row / 8 >> params.fold_log2) * 8 + row % 8;
}

/// In bytes, for one of a line's 8 vectors.
__device__ __forceinline__ int Swizzled(int line, int vec) {
  return line * Sm90Params::kLineBytes + ((line ^ vec) & 7) * kVecBytes;
}

/// One of a tile's pixels in an image.
struct Sm90Pixel {
  __device__ __forceinline__ static Sm90Pixel Of(const Sm90Params& params, const Sm90Tile& tile,
                                                 const Sm90Params::Image& image, int index) {
    const IntDims at = params.pixels.Split(index);
    bool exists = index < params.pixels.count;
    int column = 0;
    unsigned offset = 0;  // It may wrap outside the image.
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const unsigned position =
          (tile.box[dim] * params.extents[dim] + at[dim]) * params.pixel_steps[dim] +
          (dim == 0 ? 0 : params.phases[tile.phase].first[dim - 1]);
      exists = exists && position < params.result_sizes[dim];
      offset += position * image.strides[dim];
      column += (dim == 3 ? at[dim] >> params.fold_log2 : at[dim]) * params.column_steps[dim];
    }
    const int slot = column * 8 + (at[3] & ((1 << params.fold_log2) - 1));
    return {exists ? slot : ~slot, static_cast<int>(offset)};
  }

  __device__ int column() const { return max(slot, ~slot) / 8; }

  /// Its column and folded phase, as column * 8 + phase, and inverted if it is outside the image.
  int slot;
  int offset;
};

/// Moves a 16-bit tile between shared memory, where each warpgroup has a line for each column, and
/// an image. A warp takes the same places of every tile, so it may load one as soon as it has
/// stored the last.
class TileMover {
 public:
  __device__ TileMover(const Sm90Params& params, std::byte* shared, int warp, int warps)
      : params_(params), shared_(shared), warp_(warp), warps_(warps) {}

  /// NaN is looked for here, since the columns that are dropped may hold anything.
  template <class T>
  __device__ __forceinline__ void Store(const Sm90Tile& tile) const {
    const Sm90Params::Image& image = params_.result;
    const auto inspect = [alarm = params_.epilogue.alarm](const auto& vecs) {
      if (alarm == nullptr) return;
      NanProbe<T> probe;
#pragma unroll
      for (const auto& vec : vecs) probe.TakeAll(vec);
      probe.Report(alarm);
    };
    ForEachTask(
        tile, image,
        [&](const Pixel(&pixels)[kTaskVecs], int vec, std::uint16_t* data) {
          uint4 vecs[kTaskVecs] = {};
#pragma unroll
          for (int i = 0; i < kTaskVecs; ++i) {
            if (pixels[i].slot >= 0) vecs[i] = LoadPack<uint4>(PlaceOf(pixels[i].slot, vec));
          }
#pragma unroll
          for (int i = 0; i < kTaskVecs; ++i) {
            if (pixels[i].slot >= 0) StorePack(data + pixels[i].offset, vecs[i]);
          }
          inspect(vecs);
        },
        [&](const Column& column) {
          Pack<std::uint32_t, kChannels / 2> vecs[kTaskVecs];
#pragma unroll
          for (int vec = 0; vec < kTaskVecs; ++vec)
            vecs[vec] = LoadPack<Pack<std::uint32_t, kChannels / 2>>(PlaceOf(
                column.slot, column.first_vec + (vec * kChannels < column.channels ? vec : 0)));
          ForEachChannel(image, column, [&](int c, std::uint16_t* data) {
            *data =
                static_cast<std::uint16_t>(vecs[c / kChannels][c % kChannels / 2] >> c % 2 * 16);
          });
          inspect(vecs);
        });
  }

  __device__ __forceinline__ void LoadResidual(const Sm90Tile& tile) const {
    const Sm90Params::Image& image = params_.residual;
    ForEachTask(
        tile, image,
        [&](const Pixel(&pixels)[kTaskVecs], int vec, const std::uint16_t* data) {
#pragma unroll
          for (const Pixel& pixel : pixels) {
            if (pixel.slot >= 0) CopyVecAsync(PlaceOf(pixel.slot, vec), data + pixel.offset);
          }
        },
        [&](const Column& column) {
          // All the loads are in flight before the first is used.
          std::uint32_t elements[kTaskVecs][kChannels] = {};
          ForEachChannel(image, column, [&](int c, const std::uint16_t* data) {
            elements[c / kChannels][c % kChannels] = *data;
          });
#pragma unroll
          for (int vec = 0; vec < kTaskVecs; ++vec) {
            Pack<std::uint32_t, kChannels / 2> pairs;
#pragma unroll
            for (int i = 0; i < kChannels / 2; ++i)
              pairs[i] = __byte_perm(elements[vec][2 * i], elements[vec][2 * i + 1], 0x5410);
            if (vec * kChannels < column.channels)
              StorePack(PlaceOf(column.slot, column.first_vec + vec), pairs);
          }
        });
    AwaitCopies();
  }

 private:
  static constexpr int kChannels = Sm90Params::kVecChannels;
  static constexpr int kTaskVecs = 8;

  using Pixel = Sm90Pixel;

  /// A task's channels of one pixel.
  struct Column {
    int slot;
    int first_vec;
    int channels;
    std::uint16_t* data;
  };

  __device__ std::byte* PlaceOf(int slot, int vec) const {
    const int unit = (vec << params_.fold_log2) + (slot & 7);
    return shared_ + Swizzled((unit >> 3) * params_.columns + (slot >> 3), unit);
  }

  template <class Visit>
  __device__ __forceinline__ static void ForEachChannel(const Sm90Params::Image& image,
                                                        const Column& column, const Visit& visit) {
    const auto visit_all = [&](bool in_whole_vecs) {
      std::uint16_t* data = column.data;
#pragma unroll
      for (int c = 0; c < kTaskVecs * kChannels;
           ++c, StepBy(data, std::int64_t{image.channel_stride} * 2)) {
        if ((c % kChannels == 0 || !in_whole_vecs) && c >= column.channels) break;
        visit(c, data);
      }
    };
    column.channels % kChannels == 0 ? visit_all(true) : visit_all(false);
  }

  // A warp's task is 32 pixels by up to kTaskVecs. Its lanes go along whichever the image has side
  // by side.
  template <class MoveVecs, class MoveColumn>
  __device__ __forceinline__ void ForEachTask(const Sm90Tile& tile, const Sm90Params::Image& image,
                                              const MoveVecs& move_vecs,
                                              const MoveColumn& move_column) const {
    const Sm90Block block(params_, tile.block);
    const int lane = threadIdx.x % kWarpSize;
    const int block_vecs_log2 = (params_.rows == 128 ? 4 : 3) - params_.fold_log2;
    const int vecs_log2 = min(block_vecs_log2, 3);
    const int halves_log2 = block_vecs_log2 - vecs_log2;
#pragma unroll 1
    for (int task = warp_; (task >> halves_log2) * kWarpSize < params_.pixels.count;
         task += warps_) {
      const Pixel own = Pixel::Of(params_, tile, image, (task >> halves_log2) * kWarpSize + lane);
      const int first_vec = (task & halves_log2) * kTaskVecs;
      const int channels = min(block.results - first_vec * kChannels, kChannels << vecs_log2);
      std::uint16_t* const data =
          static_cast<std::uint16_t*>(image.data) +
          (block.first_result + first_vec * kChannels) * image.channel_stride;
      if (!image.has_vecs) {
        if (own.slot >= 0) move_column(Column{own.slot, first_vec, channels, data + own.offset});
        continue;
      }
      const int vec = lane & ((1 << vecs_log2) - 1);
      Pixel pixels[kTaskVecs];
#pragma unroll
      for (int turn = 0; turn < kTaskVecs; ++turn) {
        const int owner = (lane + turn * kWarpSize) >> vecs_log2;
        pixels[turn] = {__shfl_sync(~0U, own.slot, owner), __shfl_sync(~0U, own.offset, owner)};
        if (owner >= kWarpSize || vec * kChannels >= channels) pixels[turn].slot = -1;
      }
      move_vecs(pixels, first_vec + vec, data + vec * kChannels);
    }
    __syncwarp();
  }

  const Sm90Params& params_;
  std::byte* shared_;
  int warp_;
  int warps_;
};

}  // namespace phi::inline v1::gpu
