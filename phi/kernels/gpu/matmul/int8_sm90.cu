// Hopper's int8 product. A thread block stays on its multiprocessor for tile after tile: one warp
// has TMA fill a ring with both factors, one fetches the next tile's column scales, and
// two warpgroups multiply. Each of their warps sends its rows out through TMA too.

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/wgmma.cuh"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/int8_epilogue.cuh"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kRows = 128;
constexpr int kColumns = 256;
constexpr int kWarpRows = 16;
constexpr int kLineBytes = TensorMap::kLineBytes;
constexpr int kStages = 4;
constexpr int kProductWarps = kRows / kWarpRows;
// Two more warps are idle, since only a whole warpgroup can give its registers away.
constexpr int kThreads = (kProductWarps + 4) * kWarpSize;

struct Params {
  TensorMap a;
  TensorMap b;
  /// Its elements are bytes.
  TensorMap c;
  Contraction problem;
  ContractionData data;

  int steps;
  int tiles;
  Divisor column_tiles;
  Divisor row_tiles;
};

struct Buffers {
  std::byte a[kStages][kRows * kLineBytes];
  std::byte b[kStages][kColumns * kLineBytes];
  /// A warp fills one box while its other one leaves.
  std::byte boxes[kProductWarps][2][kWarpRows * kLineBytes];
  ColumnScaling columns[kColumns];
};
constexpr int kSharedBytes = sizeof(Buffers) + (2 * kStages + 2) * sizeof(std::uint64_t);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr int kLaunchBound = kThreads;

struct Shared : Buffers {
  Ring<kStages> factors;
  Ring<1> scales;
};
static_assert(sizeof(Shared) == kSharedBytes);

struct Corner {
  int item;
  int row;
  int column;
};

template <class Visit>
__device__ __forceinline__ void ForEachTile(const Params& params, const Visit& visit) {
  for (int tile = blockIdx.x; tile < params.tiles; tile += gridDim.x) {
    int item = tile;
    const int column = params.column_tiles.Split(item) * kColumns;
    const int row = params.row_tiles.Split(item) * kRows;
    visit(Corner{item, row, column});
  }
}

__device__ __forceinline__ void FetchFactors(const Params& params, Shared& shared) {
  const Offsets& batch_step = params.problem.batch[0].step;
  RingCursor cursor;
  ForEachTile(params, [&](const Corner& corner) {
    for (int step = 0; step < params.steps; ++step, cursor.Advance(kStages)) {
      shared.factors.AwaitFree(cursor);
      Barrier& full = shared.factors.full[cursor.stage];
      full.Copy(shared.a[cursor.stage], params.a,
                {step * kLineBytes, corner.row, batch_step.a != 0 ? corner.item : 0},
                sizeof(shared.a[0]));
      full.Copy(shared.b[cursor.stage], params.b,
                {step * kLineBytes, corner.column, batch_step.b != 0 ? corner.item : 0},
                sizeof(shared.b[0]));
    }
  });
}

__device__ __forceinline__ void FetchScales(const Params& params, Shared& shared) {
  const Contraction& problem = params.problem;
  RingCursor cursor;
  ForEachTile(params, [&](const Corner& corner) {
    const int lane = threadIdx.x % kWarpSize;
    ColumnScaling columns[kColumns / kWarpSize];
#pragma unroll
    for (int i = 0; i < kColumns / kWarpSize; ++i) {
      const int column =
          min(corner.column + i * kWarpSize + lane, static_cast<int>(problem.columns.size) - 1);
      columns[i] = ColumnScaling::Of(problem, params.data,
                                     corner.item * problem.batch[0].step.channel + column);
    }
    shared.scales.AwaitFree(cursor);
#pragma unroll
    for (int i = 0; i < kColumns / kWarpSize; ++i)
      shared.columns[i * kWarpSize + lane] = columns[i];
    shared.scales.full[0].Arrive();
    cursor.Advance(1);
  });
}

class ProductWarp {
 public:
  __device__ ProductWarp(const Params& params, Shared& shared, int warp)
      : params_(params),
        shared_(shared),
        writer_(params.problem, params.data),
        warp_(warp),
        lane_(threadIdx.x % kWarpSize) {}

  __device__ __forceinline__ void Compute(const Corner& corner) {
    const Contraction& problem = params_.problem;
    float row_factors[2] = {};
#pragma unroll
    for (int half = 0; half < 2 && problem.is_scaled(); ++half) {
      const int row = min(corner.row + warp_ * kWarpRows + half * 8 + lane_ / 4,
                          static_cast<int>(problem.rows[0].size) - 1);
      row_factors[half] = RowFactorOf(params_.data, corner.item * problem.batch[0].step.row_scale +
                                                        row * problem.rows[0].step.row_scale);
    }
    Sums sums;
    Multiply(sums);
    shared_.scales.AwaitFull(scales_);
    // Few, long pieces, since two warps on a scheduler cannot hide the branches of a loop.
    const auto pieces = BitCast<Pack<Piece, kColumns / kPieceColumns>>(sums);
#pragma unroll
    for (int first = 0; first < kColumns; first += kPieceColumns) {
      const Piece& piece = pieces[first / kPieceColumns];
      const ColumnScaling* columns = shared_.columns + first + lane_ % 4 * 2;
      writer_.Write(
          piece,
          [&](int i) {
            return LoadPack<Pack<ColumnScaling, 2>>(columns + i / 4 * 8)[i % 2].Apply(
                piece[i], row_factors[i / 2 % 2]);
          },
          [&](const auto& results) {
            Store({corner.item, corner.row + warp_ * kWarpRows, corner.column + first}, results);
          });
    }
    shared_.scales.free[0].Arrive();
    scales_.Advance(1);
  }

 private:
  static constexpr int kPieceColumns = 128;
  using Sums = Pack<std::int32_t, kColumns / 2>;
  using Piece = Pack<std::int32_t, kPieceColumns / 2>;

  __device__ __forceinline__ void Multiply(Sums& sums) {
    constexpr int kGroupRows = 64;

    // A stage is freed one step late, so that the tensor cores always have a step queued.
    Barrier* read = nullptr;
#pragma unroll 1
    for (int step = 0; step < params_.steps; ++step, factors_.Advance(kStages)) {
      shared_.factors.AwaitFull(factors_);
      const std::uint64_t a = warpgroup::DescribeLines(
          SharedAddress(shared_.a[factors_.stage]) + warp_ / 4 * kGroupRows * kLineBytes,
          8 * kLineBytes);
      const std::uint64_t b =
          warpgroup::DescribeLines(SharedAddress(shared_.b[factors_.stage]), 8 * kLineBytes);
      warpgroup::Begin();
#pragma unroll
      for (int vec = 0; vec < kLineBytes / kVecBytes; vec += 2)
        warpgroup::MultiplyInt8(a + vec, b + vec, /*adds=*/step > 0 || vec > 0, sums);
      warpgroup::Commit();
      warpgroup::Await<1>();
      if (step > 0 && lane_ == 0) read->Arrive();
      read = &shared_.factors.free[factors_.stage];
    }
    warpgroup::Await<0>();
    warpgroup::Pin(sums);
    if (lane_ == 0) read->Arrive();
  }

  template <class T>
  __device__ __forceinline__ void Store(const Corner& corner,
                                        const Pack<T, kPieceColumns / 2>& results) {
    constexpr int kBoxColumns = kLineBytes / sizeof(T);

    const auto pairs = BitCast<Pack<Pack<T, 2>, kPieceColumns / 4>>(results);
    const int row = lane_ / 4;
    const int start = row * kLineBytes + (lane_ % 4 * 2 * sizeof(T) ^ row * kVecBytes);
#pragma unroll
    for (int first = 0; first < kPieceColumns; first += kBoxColumns, box_ ^= 1) {
      std::byte* box = shared_.boxes[warp_][box_];
      if (lane_ == 0) AwaitBoxReads<1>();
      __syncwarp();
#pragma unroll
      for (int column = 0; column < kBoxColumns; column += 8) {
        std::byte* to = box + (start ^ column * sizeof(T));
        StorePack(to, pairs[(first + column) / 4]);
        StorePack(to + 8 * kLineBytes, pairs[(first + column) / 4 + 1]);
      }
      PublishSharedMemory();
      __syncwarp();
      const int byte = (corner.column + first) * sizeof(T);
      if (lane_ == 0) StoreBoxAsync(params_.c, {byte, corner.row, corner.item}, box);
    }
  }

  const Params& params_;
  Shared& shared_;
  ResultWriter writer_;
  int warp_;
  int lane_;
  int box_ = 0;
  RingCursor factors_;
  RingCursor scales_;
};

__device__ __forceinline__ void PlayRole(const Params& params) {
  // The swizzle repeats every 8 lines.
  extern __shared__ __align__(8 * kLineBytes) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x == 0) {
    shared.factors.Reset(/*copies=*/2, /*readers=*/kProductWarps);
    shared.scales.Reset(/*copies=*/kWarpSize, /*readers=*/kProductWarps * kWarpSize);
    PublishSharedMemory();
  }
  __syncthreads();
  AwaitPriorKernels();

  // The shuffle tells the compiler that the warp agrees.
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  if (warp < kProductWarps) {
    warpgroup::TakeRegisters<232>();
    ProductWarp product(params, shared, warp);
    ForEachTile(params, [&](const Corner& corner) { product.Compute(corner); });
    AwaitBoxStores();
  } else {
    warpgroup::ReturnRegisters<40>();
    if (threadIdx.x == kProductWarps * kWarpSize) FetchFactors(params, shared);
    if (warp == kProductWarps + 1) FetchScales(params, shared);
  }
}

#else

// Too few for a launch, which is how the host learns that the code is missing.
constexpr int kLaunchBound = kWarpSize;
__device__ void PlayRole(const Params&) {}

#endif

__global__ void __launch_bounds__(kLaunchBound, 1)
    IgemmSm90(const __grid_constant__ Params params) {
  PlayRole(params);
}

// Lines of `width` bytes, of which a box takes `box_lines`. A repeated batch has one item.
TensorMap MapOf(std::int64_t width, std::int64_t lines, std::int64_t pitch, int box_lines,
                std::int64_t items, std::int64_t item_pitch) {
  const auto dim = [](std::int64_t size, std::int64_t stride, int count) {
    return size > 1 && stride != 0 ? TensorMap::Dim{size, stride, count, 1}
                                   : TensorMap::Dim{1, kLineAlignment, count, 1};
  };
  return {1,
          width,
          {dim(lines, pitch, box_lines), dim(items, item_pitch, 1), dim(1, 0, 1), dim(1, 0, 1)}};
}

class Int8Sm90 final : public Kernel {
 public:
  Int8Sm90(const Contraction& problem, std::shared_ptr<const Kernel> misaligned)
      : misaligned_(std::move(misaligned)) {
    const auto& [items, item] = problem.batch[0];
    const auto& [rows, row] = problem.rows[0];
    const auto& [columns, column] = problem.columns;
    const std::int64_t terms = problem.terms[0].size;
    const int size = SizeOf(problem.result_dtype);
    params_ = {MapOf(terms, rows, row.a, kRows, items, item.a),
               MapOf(terms, columns, column.b, kColumns, items, item.b),
               MapOf(columns * size, rows, row.c * size, kWarpRows, items, item.c * size),
               problem,
               {},
               static_cast<int>(CeilDiv(terms, kLineBytes)),
               static_cast<int>(TilesOf(problem)),
               Divisor(CeilDiv(columns, kColumns)),
               Divisor(CeilDiv(rows, kRows))};
    launch_ = {IgemmSm90, Grid(std::min(params_.tiles, CurrentDeviceLimits().processors)), kThreads,
               kSharedBytes};
  }

  static std::int64_t TilesOf(const Contraction& problem) {
    return problem.batch.size() * CeilDiv(problem.rows.size(), kRows) *
           CeilDiv(problem.columns.size, kColumns);
  }

  void Run(const KernelArgs& args) const override {
    Params params = params_;
    const ContractionData& data = params.data = params.problem.DataOf(args);
    if (!AreAligned({data.a, data.b, data.c}, kLineAlignment)) return misaligned_->Run(args);
    params.a.Bind(data.a);
    params.b.Bind(data.b);
    params.c.Bind(data.c);
    launch_(args.context.stream(), params);
  }

 private:
  Params params_;
  Launch<Params> launch_;
  std::shared_ptr<const Kernel> misaligned_;
};

bool SuitsCopyEngine(const Contraction& problem) {
  constexpr std::int64_t kPitchLimit = std::int64_t{1} << 40;
  const auto is_pitch = [](const ContractionDim& dim, std::int64_t bytes) {
    return dim.size == 1 || (bytes > 0 && bytes < kPitchLimit && bytes % kLineAlignment == 0);
  };
  const ContractionDim& items = problem.batch[0];
  const ContractionDim& rows = problem.rows[0];
  const ContractionDim& columns = problem.columns;
  const int size = SizeOf(problem.result_dtype);
  // The engine writes whole vectors.
  return problem.HasAlignedTerms(kLineAlignment) && columns.step.c == 1 &&
         columns.size * size % kLineAlignment == 0 && is_pitch(rows, rows.step.a) &&
         is_pitch(rows, rows.step.c * size) && is_pitch(columns, columns.step.b) &&
         is_pitch(items, items.step.c * size) &&
         (items.step.a == 0 || is_pitch(items, items.step.a)) &&
         (items.step.b == 0 || is_pitch(items, items.step.b));
}

}  // namespace

Offer OfferInt8Sm90(const Contraction& problem, Context& context) {
  if (problem.has_shifted_factors())
    return Offer::Decline("its factors are int8, with no zero points");
  if (problem.columns.size <= kColumns / 2)
    return Offer::Decline("the columns would fill at most half of a tile");
  if (!problem.has_small_indices() || problem.columns.size > Contraction::kSmallIndex / 2 ||
      Int8Sm90::TilesOf(problem) > Contraction::kSmallIndex)
    return Offer::Decline("it counts in 32 bits");
  if (!problem.is_one_batch_of_matrices() || !SuitsCopyEngine(problem))
    return Offer::Decline("the operands are not evenly spaced matrices of aligned lines");
  if (!HasHopperCode(reinterpret_cast<const void*>(IgemmSm90), kThreads))
    return Offer::Decline("it needs a Hopper GPU, and a build for sm_90a");
  return Offer::Accept(
      std::make_shared<Int8Sm90>(problem, OfferInt8Mma(problem, context).kernels.front()));
}

}  // namespace phi::inline v1::gpu
