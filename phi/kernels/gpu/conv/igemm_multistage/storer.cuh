// Takes a tile's sums through shared memory to the result, so that the stores are coalesced.
#pragma once

#include "phi/kernels/gpu/arch/cluster.cuh"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/loader.cuh"

namespace phi::inline v1::gpu::multistage {

/// What one thread block computes.
struct Job {
  __device__ Job(const Params& params, const Tile& tile) {
    rank = blockIdx.x & ((1 << params.cluster_log2) - 1);
    group = blockIdx.x >> params.cluster_log2;
    phase = params.phases.Split(group);
    const int inner = params.inner_tiles.Split(group);
    const int outer = params.outer_tiles.Split(group);
    part = params.parts.Split(group);
    first_row = (params.rows_are_inner ? inner : outer) * tile.rows;
    first_column = (params.rows_are_inner ? outer : inner) * tile.columns;
  }

  __device__ Site OriginIn(const Operand& operand, const Site& of_phase) const {
    return of_phase + Site{static_cast<std::uint32_t>(operand.group_stride), 0} * group;
  }

  int rank;
  int phase;
  int part;
  int group;
  int first_row;
  int first_column;
};

template <class T, Tile kTile>
class Storer {
 public:
  __device__ Storer(const Params& params, const Job& job, std::byte* shared)
      : params_(params),
        job_(job),
        sums_(reinterpret_cast<float*>(shared)),
        rows_(reinterpret_cast<Destination*>(shared + params.destinations_offset)),
        columns_(rows_ + kTile.rows),
        biases_(reinterpret_cast<float*>(columns_ + kTile.columns)) {}

  /// What can be done while the first copies are under way. The whole block must call it.
  __device__ __forceinline__ void Prepare() {
    const Product& product = params_.product;
    const Phase& phase = product.phases[job_.phase];
    // The two are taken from opposite ends of the block.
    if (const int row = kTile.threads - 1 - threadIdx.x; row < kTile.rows) {
      Destination found =
          Find(product.rows, kRows, job_.first_row + row, {0, Operand::kExists}, {});
      if (!found.exists) found.result.position = 0;
      StorePack(rows_ + row, found);
    }
    if (threadIdx.x < kTile.columns)
      StorePack(columns_ + threadIdx.x,
                Find(product.columns, kColumns, job_.first_column + threadIdx.x,
                     job_.OriginIn(product.result, phase.result),
                     job_.OriginIn(product.residual, phase.residual)));
    if (params_.epilogue.bias != nullptr) FetchBias();
    if (params_.epilogue.residual != nullptr) PrefetchResidual();
  }

  /// No thread reads the ring any more.
  template <class Sums>
  __device__ __forceinline__ void Store(const Sums& sums) const {
    sums.ForEachPair([&](int row, int column, const Pack<float, 2>& pair) {
      StorePack(sums_ + row * kPitch + column, pair);
    });
    biases_[threadIdx.x] = static_cast<float>(bias_);
    const bool is_split = params_.cluster_log2 > 0;
    if (is_split) AddParts();
    __syncthreads();
    const int width = params_.product.result.width;
    width == 4 ? StoreRuns<4>() : width == 2 ? StoreRuns<2>() : StoreRuns<1>();
    // A block's shared memory goes when it ends.
    if (is_split) AwaitCluster();
  }

 private:
  static constexpr int kPitch = kTile.columns + kRowPadding;
  /// The rows whose loads a thread has in flight together.
  static constexpr int kBatch = 4;

  __device__ __forceinline__ Destination Find(const Space& space, Role role, int index, Site result,
                                              Site residual) const {
    Destination found{};
    Locate<1>(space, params_.product.result.steps[role], index, 0, [&](int, Site site, int left) {
      found = {result + site, 0, left > 0};
    });
    if (params_.epilogue.residual != nullptr)
      Locate<1>(space, params_.product.residual.steps[role], index, 0,
                [&](int, Site site, int) { found.residual = residual.offset + site.offset; });
    return found;
  }

  // The blocks of a cluster share the rows out.
  __device__ int FirstRow() const { return job_.rank * (kTile.rows >> params_.cluster_log2); }
  __device__ int EndRow() const {
    return min(FirstRow() + (kTile.rows >> params_.cluster_log2),
               params_.product.rows.count - job_.first_row);
  }

  __device__ __forceinline__ void FetchBias() {
    const Product& product = params_.product;
    const bool by_row = product.channels == kRows;
    const int channels = (by_row ? product.rows : product.columns).count;
    const int channel = (by_row ? job_.first_row : job_.first_column) + threadIdx.x;
    bias_ = static_cast<const T*>(
        params_.epilogue.bias)[(job_.group * channels + min(channel, channels - 1)) *
                               params_.epilogue.bias_stride];
  }

  __device__ __forceinline__ void PrefetchResidual() const {
    constexpr int kSectorElements = 32 / sizeof(T);
    constexpr int kLanes = kTile.columns / kSectorElements;
    __syncthreads();
    const Destination column = columns_[threadIdx.x % kLanes * kSectorElements];
#pragma unroll 1
    for (int row = FirstRow() + threadIdx.x / kLanes; row < EndRow() && column.exists;
         row += kTile.threads / kLanes) {
      if (Exists(rows_[row].result + column.result)) PrefetchToL2(ResidualAt(rows_[row], column));
    }
  }

  __device__ bool Exists(const Site& site) const {
    return params_.product.result.Holds(site.position);
  }
  __device__ const T* ResidualAt(const Destination& row, const Destination& column) const {
    return static_cast<const T*>(params_.epilogue.residual) +
           static_cast<int>(row.residual + column.residual);
  }

  // Leaves the cluster's total of this block's rows in their place, added in the order of the
  // ranks.
  __device__ __forceinline__ void AddParts() const {
    using Run = Pack<float, 4>;
    constexpr int kLanes = kTile.columns / 4;
    SyncCluster();
#pragma unroll 1
    for (int row = FirstRow() + threadIdx.x / kLanes; row < EndRow();
         row += kTile.threads / kLanes) {
      float* const own = sums_ + row * kPitch + threadIdx.x % kLanes * 4;
      Run parts[kMaxCluster] = {};
#pragma unroll
      for (int rank = 0; rank < kMaxCluster; ++rank) {
        if (rank >> params_.cluster_log2 == 0) parts[rank] = BitCast<Run>(LoadFromBlock(own, rank));
      }
#pragma unroll
      for (int i = 4; i < 4 * kMaxCluster; ++i) parts[0][i % 4] += parts[i / 4][i % 4];
      StorePack(own, parts[0]);
    }
    ArriveAtCluster();
  }

  template <int kWidth>
  __device__ __forceinline__ void StoreRuns() const {
    void* const data = params_.product.result.data;
    if (params_.part_elements > 0) {
      StoreRuns<kWidth, false>(static_cast<float*>(data) +
                               std::int64_t{job_.part} * params_.part_elements);
    } else if (params_.epilogue.empty()) {
      StoreRuns<kWidth, false>(static_cast<T*>(data));
    } else {
      StoreRuns<kWidth, true>(static_cast<T*>(data));
    }
  }

  // A thread keeps its columns, and goes down the rows.
  template <int kWidth, bool kFinishes, class Result>
  __device__ __forceinline__ void StoreRuns(Result* result) const {
    using Run = Pack<float, kWidth>;
    const int column = (threadIdx.x & ((1 << params_.lanes_log2) - 1)) * kWidth;
    const int step = kTile.threads >> params_.lanes_log2;
    const int end = EndRow();
    const auto own = LoadPack<Destination>(columns_ + column);
    if (!own.exists) return;
#pragma unroll 1
    for (int first = FirstRow() + (threadIdx.x >> params_.lanes_log2); first < end;
         first += kBatch * step) {
      // A batch that runs past the end repeats the last row.
      int rows[kBatch];
      Site sites[kBatch];
      Pack<Run, kBatch> runs;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        rows[i] = min(first + i * step, end - 1);
        sites[i] = LoadPack<Site>(&rows_[rows[i]].result) + own.result;
        runs[i] = LoadPack<Run>(sums_ + rows[i] * kPitch + column);
      }
      if constexpr (kFinishes) runs = Finished(runs, rows, sites, column);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Pack<Result, kWidth> narrow = Narrow<Result>(runs[i]);
        Result* const to = result + static_cast<int>(sites[i].offset);
        if (first + i * step < end && Exists(sites[i])) StorePack(to, narrow);
      }
    }
  }

  template <int kWidth>
  __device__ __forceinline__ auto Finished(const Pack<Pack<float, kWidth>, kBatch>& runs,
                                           const int (&rows)[kBatch], const Site (&sites)[kBatch],
                                           int column) const {
    auto values = BitCast<Pack<float, kBatch * kWidth>>(runs);
    if (params_.product.channels == kRows) {
#pragma unroll
      for (int i = 0; i < kBatch * kWidth; ++i) values[i] += biases_[rows[i / kWidth]];
    } else {
      const auto biases = LoadPack<Pack<float, kWidth>>(biases_ + column);
#pragma unroll
      for (int i = 0; i < kBatch * kWidth; ++i) values[i] += biases[i % kWidth];
    }
    if (params_.epilogue.residual != nullptr) {
      Word<kWidth * sizeof(T)> residuals[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const T* const from = ResidualAt(rows_[rows[i]], columns_[column]);
        if (Exists(sites[i])) residuals[i] = LoadPack<Word<kWidth * sizeof(T)>>(from);
      }
#pragma unroll
      for (int i = 0; i < kBatch * kWidth; ++i)
        values[i] += Widen(BitCast<Pack<T, kWidth>>(residuals[i / kWidth]))[i % kWidth];
    }
    Activate(params_.epilogue, values);
    return BitCast<Pack<Pack<float, kWidth>, kBatch>>(values);
  }

  const Params& params_;
  const Job& job_;
  float* sums_;
  Destination* rows_;
  Destination* columns_;
  /// One for each thread.
  float* biases_;
  T bias_ = {};
};

}  // namespace phi::inline v1::gpu::multistage
