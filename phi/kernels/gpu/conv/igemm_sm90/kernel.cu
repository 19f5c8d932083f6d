// A persistent, warp-specialised implicit GEMM on wgmma and TMA, for dense convolutions in 16 bits
// or TF32.
//
// It serves forward passes and input gradients on Hopper. A patch with its halo is loaded once for
// all of its taps, where TMA's im2col mode would load it once for each.
#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/arch/wgmma.cuh"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/igemm_sm90/tile.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = Sm90Params;
using Destination = Params::Destination;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kThreads = Params::kThreads;
constexpr int kProductWarps = Params::kProductWarps;
constexpr int kStoreWarps = 3;
constexpr int kCopyWarp = kProductWarps + kStoreWarps;

/// The channels of a line.
template <class T>
constexpr int kChunk = Params::kLineBytes / sizeof(T);

struct Barriers {
  Ring<Params::kMaxStages> patches;
  Ring<Params::kMaxStages> weights;
  Barrier tile_full;
  /// The last tile is stored, and the next one's residual or destinations are in its place.
  Barrier tile_free;
};
static_assert(sizeof(Barriers) == Params::kBarrierBytes);

// A box's coordinates for TMA, whose dims are in the order of a patch's.
__device__ __forceinline__ std::array<int, TensorMap::kRank> BoxAt(const Params& params,
                                                                   int channel, const IntDims& at) {
  const bool swapped = params.batch_is_innermost;
  return {channel, swapped ? at[0] : at[3], swapped ? at[3] : at[0], at[2], at[1]};
}

// One thread fills both rings, in the order of the products. Each instruction counts, since a
// narrow tile's step is over in a few hundred cycles.
template <class T>
__device__ __forceinline__ void FillRings(const Params& params, std::byte* shared,
                                          Barriers& barriers) {
  const int bytes = params.weight_bytes();
  RingCursor patch;
  RingCursor weights;
#pragma unroll 1
  for (int index = blockIdx.x; index < params.tiles; index += gridDim.x) {
    const Sm90Tile tile(params, index);
    const int first = params.phases[tile.phase].first_step;
    const int end = first + params.phases[tile.phase].steps;
    const int first_source = Sm90Block(params, tile.block).first_source;
    const std::byte* packed = static_cast<const std::byte*>(params.workspace) +
                              (tile.block * params.step_count + first) * params.chunks * bytes;
#pragma unroll 1
    for (int channel = 0; channel < params.bundle_sources; channel += kChunk<T>) {
#pragma unroll 1
      for (int i = first; i < end; ++i, packed += bytes) {
        const Params::Step& step = params.steps[i];
        if (step.opens_patch) {
          IntDims at;
#pragma unroll
          for (int dim = 0; dim < kBoxDims; ++dim)
            at[dim] =
                tile.box[dim] * params.source_steps[dim] + (dim > 0 ? step.origin[dim - 1] : 0);
          barriers.patches.AwaitFree(patch);
          barriers.patches.full[patch.stage].Copy(
              shared + patch.stage * params.patch_pitch, params.source,
              BoxAt(params, first_source + channel, at), params.patch_bytes);
          patch.Advance(params.patch_stages);
        }
        Barrier& full = barriers.weights.full[weights.stage];
        std::byte* const stage = shared + params.weights_offset + weights.stage * bytes;
        barriers.weights.AwaitFree(weights);
        if (params.reads_filter) {
          const int tap = params.group_sources.Divide(step.filter_offset) + step.x_tap;
          full.Copy(stage, params.filter_map, {channel, tap, tile.block * params.rows, 0, 0},
                    bytes);
        } else {
          full.Copy(stage, packed, bytes);
        }
        weights.Advance(params.weight_stages);
      }
    }
  }
}

// One thread's work, in the place of the store warps'.
__device__ __forceinline__ void MoveBoxes(const Params& params, std::byte* shared,
                                          Barriers& barriers) {
  const auto for_each_box = [&](int index, const auto& move) {
    const Sm90Tile tile(params, index);
    IntDims at;
#pragma unroll
    for (int dim = 0; dim < kBoxDims; ++dim) at[dim] = tile.box[dim] * params.extents[dim];
    const int channel = Sm90Block(params, tile.block).first_result;
    for (int half = 0; half < params.rows / Params::kGroupRows; ++half)
      move(shared + params.tile_offset + half * params.columns * Params::kLineBytes,
           BoxAt(params, channel + half * Params::kGroupRows, at));
  };
  const bool has_residual = params.epilogue.residual != nullptr;
  std::uint32_t parity = 0;
  for (int index = blockIdx.x; index < params.tiles; index += gridDim.x, parity ^= 1) {
    for_each_box(index, [&](std::byte* lines, const auto& at) {
      has_residual ? barriers.tile_free.Copy(lines, params.residual.map, at, params.box_bytes)
                   : barriers.tile_free.Arrive();
    });
    barriers.tile_full.Await(parity);
    for_each_box(index, [&](std::byte* lines, const auto& at) {
      StoreBoxAsync(params.result.map, at, lines);
    });
    AwaitBoxReads<0>();
  }
  AwaitBoxStores();
}

// The store warps' work for floats. The columns that are dropped keep their kNowhere throughout.
__device__ __forceinline__ void ListDestinations(const Params& params, Destination* destinations,
                                                 Barriers& barriers) {
  std::uint32_t parity = 0;
  for (int index = blockIdx.x; index < params.tiles; index += gridDim.x, parity ^= 1) {
    const Sm90Tile tile(params, index);
    for (int i = threadIdx.x - kProductWarps * kWarpSize; i < params.pixels.count;
         i += kStoreWarps * kWarpSize) {
      const Sm90Pixel pixel = Sm90Pixel::Of(params, tile, params.result, i);
      destinations[pixel.column()] = {pixel.slot >= 0 ? pixel.offset : Destination::kNowhere,
                                      Sm90Pixel::Of(params, tile, params.residual, i).offset};
    }
    barriers.tile_free.Arrive();
    barriers.tile_full.Await(parity);
  }
}

template <class T>
class ProductWarp {
 public:
  __device__ ProductWarp(const Params& params, std::byte* shared, Barriers& barriers, int warp)
      : params_(params),
        barriers_(barriers),
        lane_(threadIdx.x % kWarpSize),
        first_row_(warp * 16 & (params.rows - 1)) {
    const int group = warp / 4;
    const int first_column = params.rows == Params::kGroupRows ? group * params.columns : 0;
    patches_ = warpgroup::DescribeLines(
        SharedAddress(shared) + first_column / 8 * params.group_bytes, params.group_bytes);
    weights_ = warpgroup::DescribeLines(SharedAddress(shared) + params.weights_offset +
                                            (first_row_ & Params::kGroupRows) * Params::kLineBytes,
                                        8 * Params::kLineBytes);
    tile_ = SharedAddress(shared) + params.tile_offset +
            Swizzled(group * params.columns + lane_ / 16 * 8 + lane_ % 8, warp * 2 + lane_ / 8 % 2);
    auto* const destinations = reinterpret_cast<Destination*>(shared + params.tile_offset);
    destinations_ = destinations + first_column;
    buffer_ = reinterpret_cast<float*>(destinations + 2 * params.columns) +
              warp * 16 * Params::kBufferPitch;
  }

  __device__ __forceinline__ void Compute(const Sm90Tile& tile, std::uint32_t parity) {
    const Sm90Block block(params_, tile.block);
    float bias[2];
#pragma unroll
    for (int half = 0; half < 2; ++half)
      bias[half] = BiasOf<T>(
          params_.epilogue,
          block.first_result +
              min(ChannelOfRow(params_, first_row_ + half * 8 + lane_ / 4), block.results - 1));
    warpgroup::Sums sums = {};
    Multiply(params_.phases[tile.phase], sums);
    if (params_.epilogue.bias != nullptr) {
#pragma unroll
      for (int i = 0; i < Params::kMaxColumns / 2; ++i) sums[i] += bias[i / 2 % 2];
    }
    if constexpr (kIsHalf<T>) {
      FinishInTile(sums, parity);
    } else {
      FinishInImage(block, sums, parity);
    }
    barriers_.tile_full.Arrive();
  }

 private:
  // A descriptor counts in vectors.
  static constexpr int kLineVecs = Params::kLineBytes / kVecBytes;

  template <int kColumns = Params::kMaxColumns>
  __device__ __forceinline__ void Multiply(const Params::Phase& phase, warpgroup::Sums& sums) {
    if constexpr (kColumns > Params::kMinColumns) {
      if (params_.columns < kColumns) return Multiply<kColumns - Params::kColumnStep>(phase, sums);
    }
    // A stage is freed one step late, so that the tensor cores always have a step queued.
    Barrier* read_weights = nullptr;
    Barrier* read_patch = nullptr;
    const auto free_stages = [&](bool patch_too) {
      if (lane_ != 0 || read_weights == nullptr) return;
      read_weights->Arrive();
      if (patch_too) read_patch->Arrive();
    };
    std::uint64_t patch = 0;
    warpgroup::Pin(sums);
#pragma unroll 1
    for (int channels = params_.bundle_sources; channels > 0; channels -= kChunk<T>) {
#pragma unroll 1
      for (int index = phase.first_step; index < phase.first_step + phase.steps; ++index) {
        const Params::Step& step = params_.steps[index];
        if (step.opens_patch) {
          barriers_.patches.AwaitFull(patch_cursor_);
          patch = patches_ + patch_cursor_.stage * (params_.patch_pitch / kVecBytes);
        }
        barriers_.weights.AwaitFull(weight_cursor_);
        const std::uint64_t a = weights_ + weight_cursor_.stage * params_.rows * kLineVecs;
        const std::uint64_t b = patch + step.line * kLineVecs;
        const auto issue = [&](auto vecs) {
          warpgroup::Begin();
#pragma unroll
          for (int vec = 0; vec < vecs; vec += 2)
            warpgroup::MultiplyAdd<T, kColumns>(a + vec, b + vec, sums);
          warpgroup::Commit();
        };
        channels > kChunk<T> / 2 ? issue(std::integral_constant<int, kLineVecs>{})
                                 : issue(std::integral_constant<int, kLineVecs / 2>{});
        warpgroup::Await<1>();
        free_stages(step.opens_patch);
        read_weights = &barriers_.weights.free[weight_cursor_.stage];
        weight_cursor_.Advance(params_.weight_stages);
        if (step.opens_patch) {
          read_patch = &barriers_.patches.free[patch_cursor_.stage];
          patch_cursor_.Advance(params_.patch_stages);
        }
      }
    }
    warpgroup::Await<0>();
    warpgroup::Pin(sums);
    free_stages(true);
  }

  // Calls `visit` with the first of each 8 sums, and this lane's address for their 16 columns.
  template <class Visit>
  __device__ __forceinline__ void ForEachSquare(const Visit& visit) const {
#pragma unroll
    for (int column = 0; column < Params::kMaxColumns; column += 16) {
      if (column < Params::kMinColumns || column < params_.columns)
        visit(column / 2, tile_ + column * Params::kLineBytes);
    }
  }

  __device__ __forceinline__ void FinishInTile(warpgroup::Sums& sums, std::uint32_t parity) const {
    if (params_.epilogue.residual != nullptr) {
      barriers_.tile_free.Await(parity);
      ForEachSquare([&](int first, std::uint32_t address) {
        const auto residual = Widen(BitCast<Pack<T, 8>>(LoadMatrices<true>(address)));
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[first + i] += residual[i];
      });
    }
    Activate(params_.epilogue, sums, params_.columns / 2);
    // With no residual, the last tile has had until now to leave.
    barriers_.tile_free.Await(parity);
    ForEachSquare([&](int first, std::uint32_t address) {
      Fragment pairs;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] = NarrowPair<T>(sums[first + 2 * i], sums[first + 2 * i + 1]);
      StoreTransposedMatrices(address, pairs);
    });
    PublishSharedMemory();
  }

  // Calls `visit` with each of this thread's sums, its place in `image`, and whether the result
  // has it.
  template <int Destination::*kOffset, class Visit>
  __device__ __forceinline__ void ForEachSum(const Sm90Block& block, const Params::Image& image,
                                             warpgroup::Sums& sums, const Visit& visit) const {
    const int row = first_row_ + lane_ / 4;
    float* const upper =
        static_cast<float*>(image.data) + (block.first_result + row) * image.channel_stride;
    float* const channels[] = {upper, upper + 8 * image.channel_stride};
    ForEachSquare([&](int first, std::uint32_t /*address*/) {
#pragma unroll
      for (int i = first; i < first + 8; ++i) {
        const Destination to =
            LoadPack<Pack<Destination, 2>>(destinations_ + i / 4 * 8 + lane_ % 4 * 2)[i % 2];
        visit(sums[i], channels[i / 2 % 2] + to.*kOffset,
              (to.result != Destination::kNowhere) & (row + i / 2 % 2 * 8 < block.results));
      }
    });
  }

  // The same for the result, but a lane gets all of the warp's rows in one of each 32 columns.
  template <class Visit>
  __device__ __forceinline__ void ForEachTransposedSum(const Sm90Block& block,
                                                       const warpgroup::Sums& sums,
                                                       const Visit& visit) const {
    constexpr int kPitch = Params::kBufferPitch;
    const Params::Image& image = params_.result;
    float* const top =
        static_cast<float*>(image.data) + (block.first_result + first_row_) * image.channel_stride;
#pragma unroll
    for (int first = 0; first < Params::kMaxColumns; first += kWarpSize) {
      if (first >= params_.columns) break;
      __syncwarp();
      // StorePack would make integers of the sums, whose copies then stall the products.
#pragma unroll
      for (int i = 0; i < 16; i += 2)
        reinterpret_cast<float2*>(buffer_ + (i / 2 % 2 * 8 + lane_ / 4) * kPitch +
                                  i / 4 * 8)[lane_ % 4] =
            make_float2(sums[first / 2 + i], sums[first / 2 + i + 1]);
      __syncwarp();
      const int offset = first + lane_ < params_.columns ? destinations_[first + lane_].result
                                                         : Destination::kNowhere;
      const int rows = offset != Destination::kNowhere ? block.results - first_row_ : 0;
      float* place = top + offset;
#pragma unroll
      for (int row = 0; row < 16; ++row, StepBy(place, image.channel_stride * 4LL))
        visit(buffer_[row * kPitch + lane_], place, row < rows);
    }
  }

  __device__ __forceinline__ void FinishInImage(const Sm90Block& block, warpgroup::Sums& sums,
                                                std::uint32_t parity) const {
    barriers_.tile_free.Await(parity);
    if (params_.epilogue.residual != nullptr)
      ForEachSum<&Destination::residual>(
          block, params_.residual, sums,
          [](float& sum, const float* from, bool exists) { sum += exists ? *from : 0; });
    Activate(params_.epilogue, sums, params_.columns / 2);
    bool has_nan = false;
    const auto store = [&](float sum, float* to, bool exists) {
      if (exists) __stwb(to, sum);
      has_nan |= exists & isnan(sum);
    };
    params_.result.channel_stride == 1
        ? ForEachSum<&Destination::result>(block, params_.result, sums, store)
        : ForEachTransposedSum(block, sums, store);
    RaiseAlarmIf(has_nan, params_.epilogue.alarm);
  }

  const Params& params_;
  Barriers& barriers_;
  int lane_;
  int first_row_;
  std::uint64_t patches_;
  std::uint64_t weights_;
  std::uint32_t tile_;
  const Destination* destinations_;
  float* buffer_;
  RingCursor patch_cursor_;
  RingCursor weight_cursor_;
};

template <class T>
__device__ __forceinline__ void PlayRole(const Params& params) {
  // The swizzle repeats every 8 lines.
  extern __shared__ __align__(8 * Params::kLineBytes) std::byte shared[];
  auto& barriers = *reinterpret_cast<Barriers*>(shared + params.barriers_offset);
  // TMA cannot look for NaN.
  const bool moves_boxes = params.moves_boxes && params.epilogue.alarm == nullptr;
  if (threadIdx.x == 0) {
    barriers.patches.Reset(/*copies=*/1, /*readers=*/kProductWarps);
    barriers.weights.Reset(/*copies=*/1, /*readers=*/kProductWarps);
    barriers.tile_full.Reset(kProductWarps * kWarpSize);
    barriers.tile_free.Reset(moves_boxes ? params.rows / Params::kGroupRows
                                         : kStoreWarps * kWarpSize);
    PublishSharedMemory();
  }
  auto* const destinations = reinterpret_cast<Destination*>(shared + params.tile_offset);
  for (int i = threadIdx.x; !kIsHalf<T> && i < 2 * params.columns; i += kThreads)
    destinations[i].result = Destination::kNowhere;
  __syncthreads();
  AwaitPriorKernels();
  // The shuffle tells the compiler that the warp agrees.
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  if (warp == kCopyWarp) {
    if (IsElected()) FillRings<T>(params, shared, barriers);
    return;
  }
  int index = blockIdx.x;
  std::uint32_t parity = 0;
  const auto has_next_tile = [&] { return index + static_cast<int>(gridDim.x) < params.tiles; };
  if (warp < kProductWarps) {
    ProductWarp<T> product(params, shared, barriers, warp);
    for (;; index += gridDim.x, parity ^= 1) {
      product.Compute(Sm90Tile(params, index), parity);
      if (!has_next_tile()) break;
    }
  } else if constexpr (!kIsHalf<T>) {
    ListDestinations(params, destinations, barriers);
  } else if (moves_boxes) {
    if (warp == kProductWarps && IsElected()) MoveBoxes(params, shared, barriers);
  } else {
    const TileMover mover(params, shared + params.tile_offset, warp - kProductWarps, kStoreWarps);
    for (;; index += gridDim.x, parity ^= 1) {
      const Sm90Tile tile(params, index);
      if (params.epilogue.residual != nullptr) mover.LoadResidual(tile);
      barriers.tile_free.Arrive();
      if (!has_next_tile()) break;
      barriers.tile_full.Await(parity);
      mover.template Store<T>(tile);
    }
  }
  if constexpr (kIsHalf<T>) {
    if (moves_boxes) return;
    // Nothing hides the last tile's stores, so all share them.
    barriers.tile_full.Await(parity);
    TileMover(params, shared + params.tile_offset, warp, kProductWarps + kStoreWarps)
        .template Store<T>(Sm90Tile(params, index));
  }
}
#else
// Too few for a launch, which is how the host learns that the code is missing.
constexpr int kThreads = kWarpSize;

template <class T>
__device__ void PlayRole(const Params&) {}
#endif

template <class T>
__global__ void __launch_bounds__(kThreads, 1) IgemmSm90(const __grid_constant__ Params params) {
  PlayRole<T>(params);
}

}  // namespace

KernelFunction<Params> Sm90Function(DType dtype) {
  if (dtype == DType::kFloat32) return IgemmSm90<float>;
  return dtype == DType::kFloat16 ? IgemmSm90<Float16> : IgemmSm90<BFloat16>;
}

}  // namespace phi::inline v1::gpu
