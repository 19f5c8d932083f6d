// The streamed kernel's tiles: which part of the result each is, and how it gets there.
#pragma once

#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/conv/igemm_sm90/kernel.h"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"

namespace phi::inline v1::gpu {

/// The channels of one block.
struct StreamedBlock {
  __device__ StreamedBlock(const StreamedParams& params, int index) {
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

struct StreamedTile {
  __device__ StreamedTile(const StreamedParams& params, int index) {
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
__device__ __forceinline__ int ChannelOfRow(const StreamedParams& params, int row) {
  return (row / 8 >> params.fold_log2) * 8 + row % 8;
}

/// In bytes, for one of a line's 8 atoms.
__device__ __forceinline__ int Swizzled(int line, int atom) {
  return line * StreamedParams::kLineBytes + ((line ^ atom) & 7) * kAtomBytes;
}

/// Moves a tile between shared memory, where each warpgroup has a line for each column, and an
/// image. A warp takes the same places of every tile, so it may load one as soon as it has stored
/// the last.
class TileMover {
 public:
  __device__ TileMover(const StreamedParams& params, std::byte* shared, int warp, int warps)
      : params_(params), shared_(shared), warp_(warp), warps_(warps) {}

  /// NaN is looked for here, since the columns that are dropped may hold anything.
  template <class T>
  __device__ __forceinline__ void Store(const StreamedTile& tile) const {
    const StreamedParams::Image& image = params_.result;
    const auto inspect = [alarm = params_.epilogue.alarm](const auto& atoms) {
      if (alarm == nullptr) return;
      NanProbe<T> probe;
#pragma unroll
      for (const auto& atom : atoms) probe.TakeAll(atom);
      probe.Report(alarm);
    };
    ForEachTask(
        tile, image,
        [&](const Pixel(&pixels)[kTaskAtoms], int atom, std::uint16_t* data) {
          uint4 atoms[kTaskAtoms] = {};
#pragma unroll
          for (int i = 0; i < kTaskAtoms; ++i) {
            if (pixels[i].slot >= 0) atoms[i] = LoadPack<uint4>(PlaceOf(pixels[i].slot, atom));
          }
#pragma unroll
          for (int i = 0; i < kTaskAtoms; ++i) {
            if (pixels[i].slot >= 0) StorePack(data + pixels[i].offset, atoms[i]);
          }
          inspect(atoms);
        },
        [&](const Column& column) {
          Pack<std::uint32_t, kChannels / 2> atoms[kTaskAtoms];
#pragma unroll
          for (int atom = 0; atom < kTaskAtoms; ++atom)
            atoms[atom] = LoadPack<Pack<std::uint32_t, kChannels / 2>>(PlaceOf(
                column.slot, column.first_atom + (atom * kChannels < column.channels ? atom : 0)));
          ForEachChannel(image, column, [&](int c, std::uint16_t* data) {
            *data =
                static_cast<std::uint16_t>(atoms[c / kChannels][c % kChannels / 2] >> c % 2 * 16);
          });
          inspect(atoms);
        });
  }

  __device__ __forceinline__ void LoadResidual(const StreamedTile& tile) const {
    const StreamedParams::Image& image = params_.residual;
    ForEachTask(
        tile, image,
        [&](const Pixel(&pixels)[kTaskAtoms], int atom, const std::uint16_t* data) {
#pragma unroll
          for (const Pixel& pixel : pixels) {
            if (pixel.slot >= 0) CopyAtomAsync(PlaceOf(pixel.slot, atom), data + pixel.offset);
          }
        },
        [&](const Column& column) {
          // All the loads are in flight before the first is used.
          std::uint32_t elements[kTaskAtoms][kChannels] = {};
          ForEachChannel(image, column, [&](int c, const std::uint16_t* data) {
            elements[c / kChannels][c % kChannels] = *data;
          });
#pragma unroll
          for (int atom = 0; atom < kTaskAtoms; ++atom) {
            Pack<std::uint32_t, kChannels / 2> pairs;
#pragma unroll
            for (int i = 0; i < kChannels / 2; ++i)
              pairs[i] = __byte_perm(elements[atom][2 * i], elements[atom][2 * i + 1], 0x5410);
            if (atom * kChannels < column.channels)
              StorePack(PlaceOf(column.slot, column.first_atom + atom), pairs);
          }
        });
    AwaitCopies();
  }

 private:
  static constexpr int kChannels = StreamedParams::kAtomChannels;
  static constexpr int kTaskAtoms = 8;

  struct Pixel {
    /// Its column and folded phase, as column * 8 + phase; negative if it is outside the image.
    int slot;
    int offset;
  };

  /// A task's channels of one pixel.
  struct Column {
    int slot;
    int first_atom;
    int channels;
    std::uint16_t* data;
  };

  __device__ __forceinline__ Pixel Find(const StreamedTile& tile,
                                        const StreamedParams::Image& image, int index) const {
    const IntDims at = params_.pixels.Split(index);
    bool exists = index < params_.pixels.count;
    int column = 0;
    unsigned offset = 0;  // It may wrap outside the image.
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim) {
      const unsigned position =
          (tile.box[dim] * params_.extents[dim] + at[dim]) * params_.pixel_steps[dim] +
          (dim == 0 ? 0 : params_.phases[tile.phase].first[dim - 1]);
      exists = exists && position < params_.result_sizes[dim];
      offset += position * image.strides[dim];
      column += (dim == 3 ? at[dim] >> params_.fold_log2 : at[dim]) * params_.column_steps[dim];
    }
    return {exists ? column * 8 + (at[3] & ((1 << params_.fold_log2) - 1)) : -1,
            static_cast<int>(offset)};
  }

  __device__ std::byte* PlaceOf(int slot, int atom) const {
    const int unit = (atom << params_.fold_log2) + (slot & 7);
    return shared_ + Swizzled((unit >> 3) * params_.columns + (slot >> 3), unit);
  }

  template <class Visit>
  __device__ __forceinline__ static void ForEachChannel(const StreamedParams::Image& image,
                                                        const Column& column, const Visit& visit) {
    const auto visit_all = [&](bool in_whole_atoms) {
      std::uint16_t* data = column.data;
#pragma unroll
      for (int c = 0; c < kTaskAtoms * kChannels;
           ++c, StepBy(data, std::int64_t{image.channel_stride} * 2)) {
        if ((c % kChannels == 0 || !in_whole_atoms) && c >= column.channels) break;
        visit(c, data);
      }
    };
    column.channels % kChannels == 0 ? visit_all(true) : visit_all(false);
  }

  // A warp's task is 32 pixels by up to kTaskAtoms. Its lanes go along whichever the image has side
  // by side.
  template <class MoveAtoms, class MoveColumn>
  __device__ __forceinline__ void ForEachTask(const StreamedTile& tile,
                                              const StreamedParams::Image& image,
                                              const MoveAtoms& move_atoms,
                                              const MoveColumn& move_column) const {
    const StreamedBlock block(params_, tile.block);
    const int lane = threadIdx.x % kWarpSize;
    const int block_atoms_log2 = (params_.rows == 128 ? 4 : 3) - params_.fold_log2;
    const int atoms_log2 = min(block_atoms_log2, 3);
    const int halves_log2 = block_atoms_log2 - atoms_log2;
#pragma unroll 1
    for (int task = warp_; (task >> halves_log2) * kWarpSize < params_.pixels.count;
         task += warps_) {
      const Pixel own = Find(tile, image, (task >> halves_log2) * kWarpSize + lane);
      const int first_atom = (task & halves_log2) * kTaskAtoms;
      const int channels = min(block.results - first_atom * kChannels, kChannels << atoms_log2);
      std::uint16_t* const data =
          image.data + (block.first_result + first_atom * kChannels) * image.channel_stride;
      if (!image.has_atoms) {
        if (own.slot >= 0) move_column(Column{own.slot, first_atom, channels, data + own.offset});
        continue;
      }
      const int atom = lane & ((1 << atoms_log2) - 1);
      Pixel pixels[kTaskAtoms];
#pragma unroll
      for (int turn = 0; turn < kTaskAtoms; ++turn) {
        const int owner = (lane + turn * kWarpSize) >> atoms_log2;
        pixels[turn] = {__shfl_sync(~0U, own.slot, owner), __shfl_sync(~0U, own.offset, owner)};
        if (owner >= kWarpSize || atom * kChannels >= channels) pixels[turn].slot = -1;
      }
      move_atoms(pixels, first_atom + atom, data + atom * kChannels);
    }
    __syncwarp();
  }

  const StreamedParams& params_;
  std::byte* shared_;
  int warp_;
  int warps_;
};

}  // namespace phi::inline v1::gpu
