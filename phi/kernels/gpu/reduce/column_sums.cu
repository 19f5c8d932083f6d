#include "phi/kernels/gpu/reduce/column_sums.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/cluster.cuh"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace {

using Params = ColumnSums::Params;

constexpr int kThreads = 256;
constexpr int kResidentBlocks = 4;
constexpr int kMaxSide = kWarpSize;
/// The loads that a thread has in flight.
constexpr int kBatch = 7;
/// With more for a thread, the engine is faster, since it cuts the columns to fill the GPU.
constexpr int kMostLoads = 64;

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    SumColumns(const __grid_constant__ Params params) {
  constexpr int kWidth = kVecBytes / sizeof(T);
  __shared__ double of_threads[kWidth][kThreads + 1];
  __shared__ double of_ranks[kMaxCluster][kMaxSide * kWidth];
  __shared__ Inbox inbox;
  const int cluster = 1 << params.cluster_log2;
  const int rank = blockIdx.x & (cluster - 1);
  const int side = 1 << params.side_log2;
  if (cluster > 1) {
    if (rank == 0 && threadIdx.x == 0) inbox.Open((cluster - 1) * side * kWidth * sizeof(double));
    ArriveAtCluster();
  }
  const int members = kThreads >> params.side_log2;
  const int first_vec = (blockIdx.x >> params.cluster_log2) * side;
  int matrix = first_vec + (threadIdx.x & (side - 1));
  const int rows = matrix < params.vecs ? params.rows : 0;
  const int vec = params.matrix_vecs.Split(matrix);
  const T* const top = static_cast<const T*>(params.x) +
                       (std::int64_t{matrix} * params.matrix_stride + vec * kWidth);
  const int step = members * cluster;
  if (cluster > 1) AwaitCluster();
  AwaitPriorKernels();

  double sums[kWidth] = {};
#pragma unroll 1
  for (int row = rank * members + (threadIdx.x >> params.side_log2); row < rows;
       row += kBatch * step) {
    uint4 loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (row + i * step < rows)
        loaded[i] = LoadPack<uint4>(top + (row + i * step) * params.row_stride);
    }
#pragma unroll
    for (int i = 0; i < kBatch && row + i * step < rows; ++i) {
      const auto values = Widen(BitCast<Pack<T, kWidth>>(loaded[i]));
#pragma unroll
      for (int k = 0; k < kWidth; ++k) sums[k] += values[k];
    }
  }
#pragma unroll
  for (int k = 0; k < kWidth; ++k) of_threads[k][threadIdx.x] = sums[k];
  __syncthreads();

  // Neighbouring threads now share a column, and each takes as many members as it had columns.
  const int sharers = members / kWidth;
  const int sharer = threadIdx.x & (sharers - 1);
  const int column = threadIdx.x >> (__ffs(sharers) - 1);
  double total = 0;
#pragma unroll
  for (int k = 0; k < kWidth; ++k)
    total += of_threads[column % kWidth][(k * sharers + sharer) * side + column / kWidth];
#pragma unroll 1
  for (int half = sharers / 2; half > 0; half /= 2) total += __shfl_xor_sync(~0U, total, half);
  if (cluster > 1) {
    if (rank > 0 && sharer == 0) inbox.Send(0, of_ranks[rank][column], total);
    if (rank > 0) return;
    inbox.Await();
    for (int other = 1; other < cluster; ++other) total += of_ranks[other][column];
  }
  matrix = first_vec + column / kWidth;
  if (sharer > 0 || matrix >= params.vecs) return;
  const int own = params.matrix_vecs.Split(matrix) * kWidth + column % kWidth;
  const int offset = matrix * params.out_matrix_stride + own * params.out_column_stride;
  total /= params.divisor;
  if (params.gives_floats) {
    static_cast<float*>(params.out)[offset] = Convert<float>(total);
  } else {
    static_cast<T*>(params.out)[offset] = Convert<T>(total);
  }
}

std::int64_t BlocksOf(const Params& params) {
  return CeilDiv(params.vecs, 1 << params.side_log2) << params.cluster_log2;
}

std::int64_t LoadsOf(const Params& params) {
  return CeilDiv(params.rows, kThreads >> params.side_log2 << params.cluster_log2);
}

// A block is bound by its loads' latency and their conversions, or a multiprocessor by its blocks.
double Cycles(const Params& params, int processors) {
  constexpr double kBatchLatency = 650;
  constexpr double kClusterLatency = 300;
  constexpr double kEndCycles = 350;
  const double loads = Times(LoadsOf(params));
  const double each = Times(CeilDiv(BlocksOf(params), processors));
  // Parts of cache lines come more slowly.
  const double work = kEndCycles + loads * (128 + 64.0 / (1 << params.side_log2));
  const double alone = work + std::ceil(loads / kBatch) * kBatchLatency +
                       (params.cluster_log2 > 0 ? kClusterLatency : 0);
  return Overlapped(std::ceil(each / kResidentBlocks) * alone, each * work);
}

}  // namespace

std::optional<ColumnSums> ColumnSums::Of(const Reduction& reduction) {
  const DType dtype = reduction.input_dtype;
  const std::int64_t width = kVecBytes / SizeOf(dtype);
  const ReduceDims::Dim& rows = reduction.reduced.dims[0];
  const ReduceDims::Dim& columns = reduction.kept.dims[0];
  const ReduceDims::Dim matrices =
      reduction.kept.rank > 1 ? reduction.kept.dims[1] : ReduceDims::Dim{1, 0, 0};
  if (reduction.kind != Reduction::Kind::kSum || !reduction.has_narrow_floats() ||
      reduction.reduced.rank > 1 || reduction.kept.rank > 2 || columns.stride != 1 ||
      (columns.size | rows.stride | matrices.stride) % width != 0)
    return std::nullopt;
  // A block has so many threads down each column, and most of them would idle.
  if (rows.size < 2 * kThreads / kMaxSide) return std::nullopt;
  const auto reach = [](std::int64_t size, std::int64_t stride) {
    return Times(size, std::max<std::int64_t>(std::abs(stride), 1));
  };
  if (std::max({reach(rows.size, rows.stride), reach(1, matrices.stride),
                reach(reduction.kept.size, 1),
                reach(matrices.size, matrices.step) + reach(columns.size, columns.step)}) >
      INT32_MAX / 2)
    return std::nullopt;

  const KernelFunction<Params> function =
      WithNarrowFloatType(dtype, []<class T>(T) { return KernelFunction<Params>{SumColumns<T>}; });
  const int most_cluster = HasClusters(reinterpret_cast<const void*>(function)) ? kMaxCluster : 1;
  const int processors = CurrentDeviceLimits().processors;
  Params params{.matrix_vecs = Divisor(columns.size / width),
                .vecs = static_cast<int>(reduction.kept.size / width),
                .rows = static_cast<int>(rows.size),
                .matrix_stride = static_cast<int>(matrices.stride),
                .row_stride = static_cast<int>(rows.stride),
                .out_matrix_stride = static_cast<int>(matrices.step),
                .out_column_stride = static_cast<int>(columns.step),
                .divisor = reduction.divisor,
                .gives_floats = reduction.output_dtype == DType::kFloat32};
  std::optional<Params> best;
  for (params.side_log2 = 1; 1 << params.side_log2 <= kMaxSide; ++params.side_log2) {
    for (params.cluster_log2 = 0; 1 << params.cluster_log2 <= most_cluster; ++params.cluster_log2) {
      if (LoadsOf(params) <= kMostLoads &&
          (!best || Cycles(params, processors) < Cycles(*best, processors)))
        best = params;
    }
  }
  if (!best) return std::nullopt;
  return ColumnSums(*best, {function, Grid(BlocksOf(*best)), kThreads, 0, 1 << best->cluster_log2});
}

void ColumnSums::Run(Stream stream, const void* x, void* out) const {
  Params params = params_;
  params.x = x;
  params.out = out;
  launch_(stream, params);
}

}  // namespace phi::inline v1::gpu
