// Hopper's int8 product. A thread block stays on its multiprocessor for tile after tile: one warp
// has TMA fill a ring with both factors, one fetches the next tile's column scales, and
// two warpgroups multiply. Each of their warps sends its rows out through TMA too.
// A convolution's windows come through TMA's im2col mode, a tap at a time.

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/wgmma.cuh"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/int8_epilogue.cuh"
#include "phi/kernels/gpu/matmul/int8_estimate.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kRows = 128;
constexpr int kWarpRows = 16;
constexpr int kLineBytes = TensorMap::kLineBytes;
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

  int rows;
  /// Of a box of b. What lies after them only makes columns that are dropped.
  int b_lines;
  int steps;
  int tiles;
  Divisor column_tiles;
  Divisor row_tiles;
  /// Of a convolution's result.
  Divisor width;
  Divisor height;
  /// The rows that share a scale, and the step to the next scale.
  Divisor scaled_rows;
  std::int64_t row_scale_step;
};

/// A step takes kDepth terms.
template <int kTileColumns, int kStepTerms>
struct TileShape {
  static constexpr int kColumns = kTileColumns;
  static constexpr int kDepth = kStepTerms;
  static constexpr int kStages = (192 << 10) / ((kRows + kColumns) * kDepth);
};

template <class Tile>
struct Buffers {
  std::byte a[Tile::kStages][kRows * Tile::kDepth];
  std::byte b[Tile::kStages][Tile::kColumns * Tile::kDepth];
  /// A warp fills one box while its other one leaves.
  std::byte boxes[kProductWarps][2][kWarpRows * kLineBytes];
  ColumnScaling columns[Tile::kColumns];
};

template <class Tile>
constexpr int kSharedBytes = sizeof(Buffers<Tile>) +
                             (2 * Tile::kStages + 2) * sizeof(std::uint64_t);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr int kLaunchBound = kThreads;

template <class Tile>
struct Shared : Buffers<Tile> {
  Ring<Tile::kStages> factors;
  Ring<1> scales;
};

struct Corner {
  int item;
  int row;
  int column;
};

template <class Tile, class Visit>
__device__ __forceinline__ void ForEachTile(const Params& params, const Visit& visit) {
  for (int tile = blockIdx.x; tile < params.tiles; tile += gridDim.x) {
    int item = tile;
    const int column = params.column_tiles.Split(item) * Tile::kColumns;
    const int row = params.row_tiles.Split(item) * kRows;
    visit(Corner{item, row, column});
  }
}

template <class Tile>
__device__ __forceinline__ void FetchFactors(const Params& params, Shared<Tile>& shared) {
  const Contraction& problem = params.problem;
  const DimList& terms = problem.terms;
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  RingCursor cursor;
  ForEachTile<Tile>(params, [&](const Corner& corner) {
    const int a_item = problem.batch[0].step.a != 0 ? corner.item : 0;
    const int b_item = problem.batch[0].step.b != 0 ? corner.item : 0;
    const int first_channel = corner.item * narrow(problem.batch[0].step.a);
    int image = corner.row;
    const int left = params.width.Split(image) * narrow(problem.rows[0].step.position[0]) -
                     narrow(problem.window[0].padding);
    const int top = params.height.Split(image) * narrow(problem.rows[1].step.position[1]) -
                    narrow(problem.window[1].padding);
    for (int y = 0; y < narrow(terms[2].size); ++y) {
      for (int x = 0; x < narrow(terms[1].size); ++x) {
        for (int term = 0; term < narrow(terms[0].size); term += Tile::kDepth) {
          shared.factors.AwaitFree(cursor);
          Barrier& full = shared.factors.full[cursor.stage];
          if (problem.is_windowed) {
            full.CopyTap(shared.a[cursor.stage], params.a, {first_channel + term, left, top, image},
                         x * narrow(terms[1].step.position[0]),
                         y * narrow(terms[2].step.position[1]), sizeof(shared.a[0]));
          } else {
            full.Copy(shared.a[cursor.stage], params.a, {term, corner.row, a_item},
                      sizeof(shared.a[0]));
          }
          full.Copy(shared.b[cursor.stage], params.b, {term, corner.column, b_item, x, y},
                    params.b_lines * Tile::kDepth);
          cursor.Advance(Tile::kStages);
        }
      }
    }
  });
}

template <class Tile>
__device__ __forceinline__ void FetchScales(const Params& params, Shared<Tile>& shared) {
  const Contraction& problem = params.problem;
  RingCursor cursor;
  ForEachTile<Tile>(params, [&](const Corner& corner) {
    const int lane = threadIdx.x % kWarpSize;
    ColumnScaling columns[Tile::kColumns / kWarpSize];
#pragma unroll
    for (int i = 0; i < Tile::kColumns / kWarpSize; ++i) {
      const int column =
          min(corner.column + i * kWarpSize + lane, static_cast<int>(problem.columns.size) - 1);
      columns[i] = ColumnScaling::Of(problem, params.data,
                                     corner.item * problem.batch[0].step.channel + column);
    }
    shared.scales.AwaitFree(cursor);
#pragma unroll
    for (int i = 0; i < Tile::kColumns / kWarpSize; ++i)
      shared.columns[i * kWarpSize + lane] = columns[i];
    shared.scales.full[0].Arrive();
    cursor.Advance(1);
  });
}

template <class Tile>
class ProductWarp {
 public:
  __device__ ProductWarp(const Params& params, Shared<Tile>& shared, int warp)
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
      const int row = min(corner.row + warp_ * kWarpRows + half * 8 + lane_ / 4, params_.rows - 1);
      row_factors[half] =
          RowFactorOf(params_.data, corner.item * problem.batch[0].step.row_scale +
                                        params_.scaled_rows.Divide(row) * params_.row_scale_step);
    }
    Sums sums;
    Multiply(sums);
    shared_.scales.AwaitFull(scales_);
    // Few, long pieces, since two warps on a scheduler cannot hide the branches of a loop.
    const auto pieces = BitCast<Pack<Piece, Tile::kColumns / kPieceColumns>>(sums);
#pragma unroll
    for (int first = 0; first < Tile::kColumns; first += kPieceColumns) {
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
  using Sums = Pack<std::int32_t, Tile::kColumns / 2>;
  using Piece = Pack<std::int32_t, kPieceColumns / 2>;

  __device__ __forceinline__ void Multiply(Sums& sums) {
    constexpr int kGroupRows = 64;

    // A stage is freed one step late, so that the tensor cores always have a step queued.
    Barrier* read = nullptr;
#pragma unroll 1
    for (int step = 0; step < params_.steps; ++step, factors_.Advance(Tile::kStages)) {
      shared_.factors.AwaitFull(factors_);
      const auto describe = [](const std::byte* lines) {
        return warpgroup::DescribeLines<Tile::kDepth>(SharedAddress(lines), 8 * Tile::kDepth);
      };
      const std::uint64_t a =
          describe(shared_.a[factors_.stage] + warp_ / 4 * kGroupRows * Tile::kDepth);
      const std::uint64_t b = describe(shared_.b[factors_.stage]);
      warpgroup::Begin();
#pragma unroll
      for (int vec = 0; vec < Tile::kDepth / kVecBytes; vec += 2)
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
  Shared<Tile>& shared_;
  ResultWriter writer_;
  int warp_;
  int lane_;
  int box_ = 0;
  RingCursor factors_;
  RingCursor scales_;
};

template <class Tile>
__device__ __forceinline__ void PlayRole(const Params& params) {
  static_assert(sizeof(Shared<Tile>) == kSharedBytes<Tile>);
  // The swizzle repeats every 8 lines.
  extern __shared__ __align__(8 * kLineBytes) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<Tile>*>(memory);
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
    ProductWarp<Tile> product(params, shared, warp);
    ForEachTile<Tile>(params, [&](const Corner& corner) { product.Compute(corner); });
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
template <class Tile>
__device__ void PlayRole(const Params&) {}

#endif

template <class Tile>
__global__ void __launch_bounds__(kLaunchBound, 1)
    IgemmSm90(const __grid_constant__ Params params) {
  PlayRole<Tile>(params);
}

// TMA takes no stride of 0, so a repeated dim has one position.
TensorMap::Dim DimOf(std::int64_t size = 1, std::int64_t stride = 0, int count = 1) {
  return size > 1 && stride != 0 ? TensorMap::Dim{size, stride, count, 1}
                                 : TensorMap::Dim{1, kLineAlignment, count, 1};
}

TensorMap::WindowDim WindowDimOf(const Contraction& problem, int axis) {
  const auto& [size, stride, padding] = problem.window[axis];
  const ContractionDim& windows = problem.rows[axis];
  return {size, DimOf(size, stride).stride, -padding, windows.step.position[axis], windows.size};
}

TensorMap MapOfA(const Contraction& problem, int depth) {
  const std::int64_t terms = problem.terms[0].size;
  if (!problem.is_windowed)
    return {1,
            terms,
            {DimOf(problem.rows[0].size, problem.rows[0].step.a, kRows),
             DimOf(problem.batch[0].size, problem.batch[0].step.a), DimOf(), DimOf()},
            depth};
  // A group's last line runs on into the next group, where b has zeros.
  const auto& [images, image] = problem.rows[2];
  return {problem.batch.size() * terms,
          {WindowDimOf(problem, 0), WindowDimOf(problem, 1)},
          images,
          DimOf(images, image.a).stride,
          kRows,
          depth};
}

// The result's rows, in as few dims as they allow.
DimList RowsOfC(const Contraction& problem) {
  DimList rows;
  for (int i = 0; i < problem.rows.count(); ++i)
    rows.Append({problem.rows[i].size, {.c = problem.rows[i].step.c}});
  return rows.Merged();
}

std::int64_t TilesOf(const Contraction& problem, int columns) {
  return problem.batch.size() * CeilDiv(problem.rows.size(), kRows) *
         CeilDiv(problem.columns.size, columns);
}

struct TileKernel {
  template <int kColumns, int kDepth>
  static TileKernel Of() {
    using Tile = TileShape<kColumns, kDepth>;
    return {kColumns, kDepth, IgemmSm90<Tile>, kSharedBytes<Tile>};
  }

  int columns;
  int depth;
  KernelFunction<Params> function;
  int shared_bytes;
};

TileKernel TileKernelFor(const Contraction& problem) {
  // A step takes as long as its lines take to come from L2.
  const auto cost = [&](int columns) {
    return CeilDiv(TilesOf(problem, columns), CurrentDeviceLimits().processors) * (kRows + columns);
  };
  const bool is_wide = cost(256) < cost(128);
  // TMA is slow to fill lines with zeros, which counts where a tap has few of them.
  const std::int64_t terms = problem.terms[0].size;
  if (terms < 4 * kLineBytes && (terms - 1) % kLineBytes < 64)
    return is_wide ? TileKernel::Of<256, 64>() : TileKernel::Of<128, 64>();
  return is_wide ? TileKernel::Of<256, kLineBytes>() : TileKernel::Of<128, kLineBytes>();
}

double SecondsOf(const Contraction& problem, const TileKernel& tile) {
  const std::int64_t terms = problem.terms[0].size;
  const std::int64_t lines = CeilDiv(terms, tile.depth);
  const double columns =
      Times(problem.columns.size) / Times(CeilDiv(problem.columns.size, tile.columns));
  // TMA is slow on lines that it fills up with zeros, or that split sectors.
  const double slowness =
      1 + 7.2 * (1 - Times(terms) / Times(lines, tile.depth)) + (terms % 32 != 0 ? 1.3 : 0);
  const double step =
      tile.depth *
      Overlapped(tile.columns / 29.0, (problem.is_windowed ? 2.9 : 2.5) * slowness + columns / 150);
  const double store = 16.4 * tile.columns;
  // Where the result's rows are not whole sectors, some are written in two parts.
  const std::int64_t size = SizeOf(problem.result_dtype);
  const double split = problem.rows[0].step.c * size % 32 != 0 ? Times(problem.results(), size) : 0;
  const double waves =
      Times(CeilDiv(TilesOf(problem, tile.columns), CurrentDeviceLimits().processors));
  return Int8Seconds(2.1e-6, waves * (Times(lines, problem.terms.size(1), step) + store),
                     1.14 * Int8Bytes(problem) + 0.48 * split);
}

class Int8Sm90 final : public Kernel {
 public:
  Int8Sm90(const Contraction& problem, const TileKernel& tile,
           std::shared_ptr<const Kernel> misaligned)
      : misaligned_(std::move(misaligned)) {
    const auto& [items, item] = problem.batch[0];
    const auto [rows, row] = RowsOfC(problem)[0];
    const auto& [columns, column] = problem.columns;
    const DimList& terms = problem.terms;
    const ContractionDim& scaled = problem.rows[problem.is_windowed ? 2 : 0];
    const int size = SizeOf(problem.result_dtype);
    const auto b_lines = static_cast<int>(std::min<std::int64_t>(columns, tile.columns));
    params_ = {.a = MapOfA(problem, tile.depth),
               .b = {1,
                     terms[0].size,
                     {DimOf(columns, column.b, b_lines), DimOf(items, item.b),
                      DimOf(terms[1].size, terms[1].step.b), DimOf(terms[2].size, terms[2].step.b)},
                     tile.depth},
               .c = {1,
                     columns * size,
                     {DimOf(rows, row.c * size, kWarpRows), DimOf(items, item.c * size), DimOf(),
                      DimOf()}},
               .problem = problem,
               .rows = static_cast<int>(rows),
               .b_lines = b_lines,
               .steps = static_cast<int>(CeilDiv(terms[0].size, tile.depth) * terms.size(1)),
               .tiles = static_cast<int>(TilesOf(problem, tile.columns)),
               .column_tiles = Divisor(CeilDiv(columns, tile.columns)),
               .row_tiles = Divisor(CeilDiv(rows, kRows)),
               .width = Divisor(problem.rows[0].size),
               .height = Divisor(problem.rows[1].size),
               .scaled_rows = Divisor(rows / scaled.size),
               .row_scale_step = scaled.step.row_scale};
    launch_ = {tile.function, Grid(std::min(params_.tiles, CurrentDeviceLimits().processors)),
               kThreads, tile.shared_bytes};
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

bool IsPitch(std::int64_t size, std::int64_t bytes) {
  return size == 1 || (bytes > 0 && bytes < std::int64_t{1} << 40 && bytes % kLineAlignment == 0);
}

bool SuitsIm2col(const Contraction& problem) {
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const auto& [taps, tap] = problem.terms[axis + 1];
    if (!IsPitch(problem.window[axis].size, problem.window[axis].stride) || !IsPitch(taps, tap.b) ||
        !WindowDimOf(problem, axis).Fits((taps - 1) * tap.position[axis]))
      return false;
  }
  const auto& [groups, group] = problem.batch[0];
  return (groups == 1 ||
          (group.a == problem.terms[0].size && groups * group.a <= Contraction::kSmallIndex)) &&
         IsPitch(problem.rows[2].size, problem.rows[2].step.a);
}

bool SuitsCopyEngine(const Contraction& problem) {
  const auto& [items, item] = problem.batch[0];
  const auto& [columns, column] = problem.columns;
  const DimList rows = RowsOfC(problem);
  const int size = SizeOf(problem.result_dtype);
  const bool takes_a = problem.is_windowed
                           ? SuitsIm2col(problem)
                           : problem.is_one_batch_of_matrices() &&
                                 IsPitch(problem.rows[0].size, problem.rows[0].step.a);
  // The engine writes whole vectors.
  return takes_a && problem.HasAlignedTerms(kLineAlignment) && column.c == 1 &&
         columns * size % kLineAlignment == 0 && rows.count() <= 1 &&
         IsPitch(rows[0].size, rows[0].step.c * size) && IsPitch(columns, column.b) &&
         IsPitch(items, item.c * size) && (item.a == 0 || IsPitch(items, item.a)) &&
         (item.b == 0 || IsPitch(items, item.b));
}

}  // namespace

Offer OfferInt8Sm90(const Contraction& problem, Context& context) {
  if (problem.has_shifted_factors())
    return Offer::Decline("its factors are int8, with no zero points");
  if (problem.columns.size <= 32 || (problem.is_windowed && problem.terms[0].size < 32))
    return Offer::Decline("its tiles would be mostly empty");
  if (!problem.has_small_indices() || problem.columns.size > Contraction::kSmallIndex / 2 ||
      TilesOf(problem, 128) > Contraction::kSmallIndex)
    return Offer::Decline("it counts in 32 bits");
  if (!SuitsCopyEngine(problem))
    return Offer::Decline(
        "the operands are not matrices or images of aligned lines that TMA takes");
  if (!HasHopperCode(reinterpret_cast<const void*>(IgemmSm90<TileShape<128, 64>>), kThreads))
    return Offer::Decline("it needs a Hopper GPU, and a build for sm_90a");
  const TileKernel tile = TileKernelFor(problem);
  return Offer::Accept(
      std::make_shared<Int8Sm90>(problem, tile, OfferInt8Mma(problem, context).kernels.front()),
      {SecondsOf(problem, tile)});
}

}  // namespace phi::inline v1::gpu
