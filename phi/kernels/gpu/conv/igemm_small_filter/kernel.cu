// An implicit GEMM on mma.sync or wgmma, for 16-bit filters that fit in shared memory.
//
// It serves stems, narrow groups and results of few channels, in any layout. Such layers are bound
// by memory, and here each image passes through once, with no separate change of layout.
#include "phi/kernels/gpu/arch/wgmma.cuh"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/igemm_small_filter/kernel.cuh"
#include "phi/kernels/gpu/conv/nan_repair/alarm.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = SmallFilterParams;

// Two neighbouring columns.
struct ColumnPair {
  /// In the tile; negative if they are not stored.
  int offset;
  float bias[2];
};

// Lays the weights out as [job][slice][step][tile][half of the step][column][8].
__global__ void PackWeights(const __grid_constant__ Params params) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  auto* const to = static_cast<std::uint16_t*>(params.workspace) + index;
  const auto take = [&](unsigned count) {
    const int part = index % count;
    index /= count;
    return part;
  };
  int element = take(8);
  int column = take(8);
  element += take(2) * 8;
  column += take(params.warp_tile.columns) * 8;
  element += take(params.steps()) * 16;
  const int slice = params.slices.Split(index);
  int offset = 0;
  const bool exists =
      FindWeight(params, SmallFilterJob(params, index), slice, element, column, offset);
  AwaitPriorKernels();
  if (index < params.jobs.value)
    *to = exists ? static_cast<const std::uint16_t*>(params.filter)[offset] : 0;
}

template <class T, int kRows, int kColumns, bool kInWarpgroups>
class SmallFilterWarp {
 public:
  __device__ SmallFilterWarp(const Params& params, const SmallFilterTeam& team, std::byte* shared)
      : params_(params), lane_(Opaque(team.rank) % kWarpSize) {
    constexpr int kTogether = kInWarpgroups ? 4 : 1;
    // The shuffle tells the compiler that the warp agrees.
    const int warp = __shfl_sync(~0U, Opaque(team.rank) / kWarpSize, 0);
    int group = warp / kTogether;
    const int slice = params.slices.Split(group);
    has_cells_ = group * kTogether * kRows * 16 < params.cells.count;
    group = group * kTogether + warp % kTogether;
    cells_ = reinterpret_cast<const int2*>(shared + params.cell_table) + group * kRows * 16;
    window_ = reinterpret_cast<const int*>(shared + params.window_table) + lane_ / 16;
    columns_ = reinterpret_cast<const ColumnPair*>(shared + params.column_table) +
               slice * kColumns * 4 + lane_ % 4;
    weights_ = SharedAddress(shared) + slice * params.slice_weight_bytes();
    slice_offset_ = slice * params.slice_source_step * params.patch.line_bytes;
  }

  __device__ __forceinline__ void Multiply(const std::byte* patch) {
    sums_ = {};
    if (!has_cells_) return;
    std::uint32_t rows[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      rows[i] = SharedAddress(patch) + slice_offset_ + cells_[i * 16 + lane_ % 16].x;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if constexpr (kInWarpgroups) return MultiplyAsWarpgroup(rows);
#endif
    // A lone tile's matrices are loaded twice.
    std::uint32_t weights = weights_ + lane_ * kVecBytes % kStepBytes;
#pragma unroll 2
    for (int step = 0; step < params_.steps(); ++step, weights += kStepBytes) {
      const int offset = window_[2 * step];
      Fragment b[(kColumns + 1) / 2];
#pragma unroll
      for (int j = 0; j < kColumns; j += 2)
        b[j / 2] = LoadMatrices(weights + j * kStepBytes / kColumns);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Fragment a = LoadMatrices(rows[i] + offset);
#pragma unroll
        for (int j = 0; j < kColumns; ++j)
          MultiplyAdd<T>(a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1],
                         &sums_[(i * kColumns + j) * 4]);
      }
    }
  }

  // The tile holds the residual, if there is one.
  __device__ __forceinline__ void Finish(std::byte* tile) {
    if (!has_cells_) return;
    const Epilogue& epilogue = params_.epilogue;
    if (epilogue.bias != nullptr) {
#pragma unroll
      for (int i = 0; i < kRows * kColumns * 4; ++i)
        sums_[i] += columns_[i / 4 % kColumns * 4].bias[i % 2];
    }
    if (epilogue.residual != nullptr) {
      ForEachPair(tile, [&](const std::byte* place, int first) {
        const auto residual = Widen(LoadPack<Pack<T, 2>>(place));
        sums_[first] += residual[0];
        sums_[first + 1] += residual[1];
      });
    }
    Activate(epilogue, sums_);
    NanProbe<T> probe;
    ForEachPair(tile, [&](std::byte* place, int first) {
      const std::uint32_t pair = NarrowPair<T>(sums_[first], sums_[first + 1]);
      StorePack(place, pair);
      probe.Take(pair);
    });
    probe.Report(epilogue.alarm);
  }

 private:
  static constexpr int kStepBytes = kColumns * 16 * kVecBytes;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // A step's windows are loaded while the steps before it are multiplied.
  __device__ __forceinline__ void MultiplyAsWarpgroup(const std::uint32_t (&rows)[kRows]) {
    const std::uint64_t weights = warpgroup::DescribeBlocks(weights_);
    const auto issue = [&](int step) {
      Fragment a[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) a[i] = LoadMatrices(rows[i] + window_[2 * step]);
      warpgroup::Begin();
#pragma unroll
      for (int i = 0; i < kRows; ++i)
        warpgroup::MultiplyAdd<T, 8 * kColumns>(a[i], weights + step * (kStepBytes / kVecBytes),
                                                &sums_[i * kColumns * 4]);
      warpgroup::Commit();
    };
    constexpr int kStepsInFlight = kColumns == 8 ? 4 : 6;
    const int steps = params_.steps();
    int step = 0;
#pragma unroll 1
    for (; step + kStepsInFlight <= steps; step += kStepsInFlight) {
#pragma unroll
      for (int i = 0; i < kStepsInFlight; ++i) issue(step + i);
      warpgroup::Await<0>();
    }
#pragma unroll 1
    for (; step < steps; ++step) {
      issue(step);
      warpgroup::Await<0>();
    }
    warpgroup::Pin(sums_);
  }

#endif

  template <class Visit>
  __device__ __forceinline__ void ForEachPair(std::byte* tile, const Visit& visit) {
    int columns[kColumns];
#pragma unroll
    for (int j = 0; j < kColumns; ++j) columns[j] = columns_[j * 4].offset;
#pragma unroll
    for (int half = 0; half < 2 * kRows; ++half) {
      const int row = cells_[half * 8 + lane_ / 4].y;
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        if ((row | columns[j]) >= 0)
          visit(tile + row + columns[j], (half / 2 * kColumns + j) * 4 + half % 2 * 2);
      }
    }
  }

  const Params& params_;
  int lane_;
  bool has_cells_;
  int slice_offset_;
  const int2* cells_;
  const int* window_;
  const ColumnPair* columns_;
  std::uint32_t weights_;
  Pack<float, kRows * kColumns * 4> sums_;
};

template <class T>
__device__ __forceinline__ void FillColumnTable(const Params& params, const SmallFilterJob& job,
                                                ColumnPair* table) {
  const int slice_pairs = params.warp_tile.columns * 4;
  for (int pair = threadIdx.x; pair < params.slices.value * slice_pairs; pair += Params::kThreads) {
    const auto [phase, channel] = ColumnSpot(params, pair / slice_pairs, pair % slice_pairs * 2);
    table[pair] = {-1};
    if (channel >= job.results) continue;
    table[pair] = {
        params.tile.Offset(phase, channel / Params::kVecChannels) +
            channel % Params::kVecChannels * 2,
        {BiasOf<T>(params.epilogue, job.first_result + channel),
         BiasOf<T>(params.epilogue, job.first_result + min(channel + 1, job.results - 1))}};
  }
}

template <class T, int kRows, int kColumns, bool kInWarpgroups>
__global__ void __launch_bounds__(Params::kThreads, 1)
    IgemmSmallFilter(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  int block = blockIdx.x;
  const int job_index = params.jobs.Split(block);
  const SmallFilterJob job(params, job_index);
  const SmallFilterTeam team(params);
  // A team's tile takes the place of its patch.
  std::byte* const memory = shared + params.team_memory + team.index * params.team_bytes;

  FillCellTable(params, reinterpret_cast<int2*>(shared + params.cell_table),
                (params.window_table - params.cell_table) / sizeof(int2));
  for (int vec = threadIdx.x; vec < 2 * params.steps(); vec += Params::kThreads)
    reinterpret_cast<int*>(shared + params.window_table)[vec] = WindowOffset(params, vec);
  AwaitPriorKernels();
  const int weight_bytes = params.slices.value * params.slice_weight_bytes();
  for (int offset = threadIdx.x * kVecBytes; offset < weight_bytes;
       offset += Params::kThreads * kVecBytes)
    CopyVecAsync(shared + offset, static_cast<const std::byte*>(params.workspace) +
                                      job_index * weight_bytes + offset);
  FillColumnTable<T>(params, job, reinterpret_cast<ColumnPair*>(shared + params.column_table));
  AwaitCopies();
  PublishSharedMemory();
  __syncthreads();

  const int blocks = params.jobs.Divide(gridDim.x);
#pragma unroll 1
  for (int index = team.index * blocks + block; index < params.boxes.count;
       index += team.count * blocks) {
    MoverOf<T>(params.patch, params.boxes.Split(index), job.first_source, job.sources, memory, team)
        .template Load<4>();
    AwaitCopies();
    team.Sync();
    SmallFilterWarp<T, kRows, kColumns, kInWarpgroups> warp(params, team, shared);
    if (const int next = index + team.count * blocks;
        params.prefetches && next < params.boxes.count)
      MoverOf<T>(params.patch, params.boxes.Split(next), job.first_source, job.sources, memory,
                 team)
          .Prefetch();
    warp.Multiply(memory);
    team.Sync();
    if (params.epilogue.residual != nullptr) {
      MoverOf<T>(params.residual, params.boxes.Split(index), job.first_result, job.results, memory,
                 team)
          .template Load<1>();
      AwaitCopies();
      team.Sync();
    }
    warp.Finish(memory);
    team.Sync();
    MoverOf<T>(params.tile, params.boxes.Split(index), job.first_result, job.results, memory, team)
        .Store();
    team.Sync();
  }
}

}  // namespace

KernelFunction<Params> PackWeightsFunction() { return PackWeights; }

KernelFunction<Params> SmallFilterFunction(DType dtype, WarpTile tile) {
  return FunctionForTile<kForwardTiles>(dtype, tile, []<class T, class Index>(T, Index) {
    constexpr WarpTile kTile = kForwardTiles[Index::value];
    return KernelFunction<Params>{
        IgemmSmallFilter<T, kTile.rows, kTile.columns, kTile.in_warpgroups>};
  });
}

}  // namespace phi::inline v1::gpu
