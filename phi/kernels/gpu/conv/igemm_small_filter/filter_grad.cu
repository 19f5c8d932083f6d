// The filter gradient of small 16-bit filters, as an implicit GEMM on mma.sync, with split-K.
//
// A warp keeps one task's sums in registers for all of its boxes, so each image is read once.
#include "phi/kernels/gpu/conv/igemm_small_filter/kernel.cuh"

namespace phi::inline v1::gpu {
namespace {

using Params = SmallFilterParams;

template <class T, int kRows, int kColumns>
__global__ void __launch_bounds__(Params::kThreads, 1)
    SmallFilterFilterGrad(const __grid_constant__ Params params) {
  constexpr int kSums = kRows * kColumns * 4;
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  int part = blockIdx.x;
  const int first_task = params.task_blocks.Split(part) * params.block_tasks.value;
  const SmallFilterJob job(params, params.jobs.Split(part));
  const int parts = params.jobs.Divide(params.task_blocks.Divide(gridDim.x));
  const SmallFilterTeam team(params);
  std::byte* const patch = shared + params.team_memory + team.index * params.team_bytes;
  std::byte* const tile = patch + params.patch.bytes();

  // The warps of a team that have the same task share out the cells.
  const int lane = threadIdx.x % kWarpSize;
  int share = team.rank / kWarpSize;
  const int own_task = params.block_tasks.Split(share);
  const int shares = params.block_tasks.Divide(team.size / kWarpSize);
  const bool has_task = share < shares && first_task + own_task < params.tasks;
  int group = first_task + own_task;
  const int slice = params.slices.Split(group);
  // Tables, and not registers, which the movers need between one box and the next.
  auto* const window_table =
      reinterpret_cast<int*>(shared + params.window_table) + (own_task * kRows * 2 + lane / 8 % 2);
  if (team.index == 0 && share == 0 && lane % 8 == 0 && lane < 16) {
    for (int i = 0; i < kRows; ++i)
      window_table[2 * i] = slice * params.slice_source_step * params.patch.line_bytes +
                            WindowOffset(params, (group * kRows + i) * 2 + lane / 8);
  }

  // The first vector of shared memory is the output gradient of the cells that pad a box.
  const auto* const cells = reinterpret_cast<const int2*>(shared + params.cell_table);
  const int padded_cells = (params.cells.count + 15) / 16 * 16;
  FillCellTable(params, const_cast<int2*>(cells), padded_cells);
  if (threadIdx.x == 0) StorePack(shared, uint4{});
  AwaitPriorKernels();
  __syncthreads();

  Pack<float, kSums> sums = {};
#pragma unroll 1
  for (int round = part; round < params.boxes.count; round += team.count * parts) {
    const int index = round + team.index * parts;
    if (index >= params.boxes.count) {
      // compute-sanitizer's racecheck needs every team to pass as many barriers.
      team.Sync();
      team.Sync();
      break;
    }
    MoverOf<T>(params.tile, params.boxes.Split(index), job.first_result, job.results, tile, team)
        .template Load<2>();
    MoverOf<T>(params.patch, params.boxes.Split(index), job.first_source, job.sources, patch, team)
        .template Load<2>();
    AwaitCopies();
    team.Sync();

    if (const int next = index + team.count * parts; params.prefetches && next < params.boxes.count)
      MoverOf<T>(params.patch, params.boxes.Split(next), job.first_source, job.sources, patch, team)
          .Prefetch();

    std::uint32_t windows[kRows];
    std::uint32_t columns[kColumns / 2];
#pragma unroll
    for (int i = 0; i < kRows; ++i) windows[i] = SharedAddress(patch) + window_table[2 * i];
#pragma unroll
    for (int j = 0; j < kColumns / 2; ++j)
      columns[j] =
          SharedAddress(tile) + min(Opaque(slice) * params.slice_columns / 2 + 2 * j + lane / 16,
                                    params.tile.vecs.value - 1) *
                                    params.tile.line_bytes;
#pragma unroll 1
    for (int first = has_task ? share * 16 : padded_cells; first < padded_cells;
         first += shares * 16) {
      const int source = cells[first + lane % 8 + lane / 16 * 8].x;
      const int result = cells[first + lane % 16].y;
      Fragment grads[kColumns / 2];
#pragma unroll
      for (int j = 0; j < kColumns / 2; ++j)
        grads[j] = LoadMatrices<true>(result < 0 ? SharedAddress(shared) : columns[j] + result);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Fragment a = LoadMatrices<true>(windows[i] + source);
#pragma unroll
        for (int j = 0; j < kColumns; ++j)
          MultiplyAdd<T>(a, grads[j / 2][j % 2 * 2], grads[j / 2][j % 2 * 2 + 1],
                         &sums[(i * kColumns + j) * 4]);
      }
    }
    team.Sync();
  }

  // Each task's sums are added in a fixed order, as [row][column], and written to this block's
  // part.
  constexpr int kWidth = kColumns * 8;
  constexpr int kHeight = kRows * 16;
  constexpr int kPitch = kWidth + 1;
  auto* const totals = reinterpret_cast<float*>(shared);
#pragma unroll 1
  for (int turn = 0; turn < team.count * shares; ++turn) {
    __syncthreads();
    if (!has_task || turn != team.index * shares + share) continue;
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      float& total =
          totals[(own_task * kHeight + i / 4 / kColumns * 16 + i % 4 / 2 * 8 + lane / 4) * kPitch +
                 i / 4 % kColumns * 8 + lane % 4 * 2 + i % 2];
      total = turn == 0 ? sums[i] : total + sums[i];
    }
  }
  __syncthreads();
  float* const to =
      static_cast<float*>(params.workspace) + std::int64_t{part} * params.filter_elements;
  // Neighbouring columns of one group lie one stride apart, so they share the search.
  constexpr int kRun = 4;
  for (int index = threadIdx.x;
       index < min(params.block_tasks.value, params.tasks - first_task) * kHeight * (kWidth / kRun);
       index += Params::kThreads) {
    const int row = index % kHeight;
    const int column = index / kHeight % (kWidth / kRun) * kRun;
    const int task = index / kHeight / (kWidth / kRun);
    int rest = first_task + task;
    const int task_slice = params.slices.Split(rest);
    const float* from = totals + (task * kHeight + row) * kPitch + column;
    int offset = 0;
    if (params.group_results.value % kRun == 0) {
      if (!FindWeight(params, job, task_slice, rest * kHeight + row, column, offset)) continue;
#pragma unroll
      for (int i = 0; i < kRun; ++i) to[offset + i * params.filter_result_stride] = from[i];
      continue;
    }
#pragma unroll 1
    for (int i = 0; i < kRun; ++i) {
      if (FindWeight(params, job, task_slice, rest * kHeight + row, column + i, offset))
        to[offset] = from[i];
    }
  }
}

}  // namespace

KernelFunction<Params> SmallFilterFilterGradFunction(DType dtype, WarpTile tile) {
  return FunctionForTile<kFilterGradTiles>(dtype, tile, []<class T, class Index>(T, Index) {
    constexpr WarpTile kTile = kFilterGradTiles[Index::value];
    return KernelFunction<Params>{SmallFilterFilterGrad<T, kTile.rows, kTile.columns>};
  });
}

}  // namespace phi::inline v1::gpu
