// An implicit GEMM on mma.sync. The terms are cut into vectors of 16 channels of one tap, and a
// stage of shared memory holds a line of four vectors for each row and column of the tile.

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/int8_epilogue.cuh"
#include "phi/kernels/gpu/matmul/int8_estimate.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kRows = 128;
constexpr int kWarpColumns = 32;
constexpr int kVecTerms = kLineAlignment;
constexpr int kLineVecs = 4;
constexpr int kLineBytes = kLineVecs * kVecTerms;
constexpr int kLinesAtOnce = kThreads / kLineVecs;
constexpr int kStages = 4;

struct Params {
  Contraction problem;
  ContractionData data;
  int rows;
  int vecs;
  Divisor tap_vecs;
  Divisor filter_width;
  Divisor column_tiles;
  Divisor row_tiles;
};

struct RowPlace {
  /// Of the window's first tap, which may lie in the padding.
  std::int64_t a;
  std::int64_t c;
  int left;
  int top;
  float factor;
};

// Eight lines' copies of one vector lie in different banks.
__device__ __forceinline__ int Swizzled(int line, int vec) {
  return line * kLineBytes + (vec ^ line / 2 % kLineVecs) * kVecTerms;
}

// This order leaves each thread with the sums of eight neighbouring columns.
__device__ __forceinline__ int ColumnOfLine(int line) {
  return (line & ~0b11110) | (line & 0b110) << 2 | (line & 0b11000) >> 2;
}

template <bool kAligned>
__device__ __forceinline__ void CopyTerms(std::byte* to, const void* data, std::int64_t offset,
                                          std::int64_t step, int count) {
  const auto* from = static_cast<const std::int8_t*>(data) + (count > 0 ? offset : 0);
  if constexpr (kAligned) return CopyBytesAsync(to, from, count);
  Pack<std::int8_t, kVecTerms> terms = {};
#pragma unroll
  for (int i = 0; i < kVecTerms; ++i) {
    if (i < count) terms[i] = from[i * step];
  }
  StorePack(to, terms);
}

// So many bytes of padding, and then zeros.
__device__ __forceinline__ void FillTerms(std::byte* to, std::uint32_t padding, int count) {
  Pack<std::uint32_t, kVecTerms / 4> words;
#pragma unroll
  for (int i = 0; i < kVecTerms / 4; ++i)
    words[i] = __funnelshift_rc(padding, 0, 8 * max(4 * (i + 1) - count, 0));
  StorePack(to, words);
}

__device__ __forceinline__ int SumOverQuad(int value) {
  value += __shfl_xor_sync(~0U, value, 1);
  return value + __shfl_xor_sync(~0U, value, 2);
}

// Piece `index` of the sums. It lets a loop over registers stay rolled, so that a kernel holds
// each activation once.
template <int kSize, int kFirst = 0, int kEnd = -1, int kAll>
__device__ __forceinline__ Pack<std::int32_t, kSize> PieceOf(const Pack<std::int32_t, kAll>& sums,
                                                             int index) {
  constexpr int kPieces = (kEnd < 0 ? kAll / kSize : kEnd) - kFirst;
  if constexpr (kPieces > 1) {
    constexpr int kMiddle = kFirst + kPieces / 2;
    if (index < kMiddle) return PieceOf<kSize, kFirst, kMiddle>(sums, index);
    return PieceOf<kSize, kMiddle, kFirst + kPieces>(sums, index);
  } else {
    Pack<std::int32_t, kSize> piece;
    // A plain copy would be compiled to a selection among all the pieces.
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      asm volatile("mov.b32 %0, %1;" : "=r"(piece[i]) : "r"(sums[kFirst * kSize + i]));
    return piece;
  }
}

template <int kColumns, bool kAligned>
class Tile {
 public:
  static constexpr int kStageBytes = (kRows + kColumns) * kLineBytes;

  struct Shared {
    std::byte stages[kStages][kStageBytes];
    ColumnScaling columns[kColumns];
    RowPlace rows[kRows];
  };

  __device__ Tile(const Params& params, Shared& shared)
      : params_(params),
        problem_(params.problem),
        shared_(shared),
        a_(problem_.a_format, params.data.a_zero_point) {
    int item = blockIdx.x;
    const int first_column = params.column_tiles.Split(item) * kColumns;
    const int first_row = params.row_tiles.Split(item) * kRows;
    rows_ = params.rows - first_row;
    columns_ = static_cast<int>(problem_.columns.size) - first_column;
    const Offsets corner =
        problem_.batch.Locate({}, item).After(problem_.columns.step, first_column);
    first_b_ = corner.b;
    first_channel_ = corner.channel;
    // A row or column past the last repeats it, and is not stored.
    if (const int row = threadIdx.x; row < kRows) {
      const Offsets place = problem_.rows.Locate(corner, first_row + min(row, rows_ - 1));
      RowPlace& to = shared.rows[row];
      problem_.Reaches(place, to.a);
      to.c = place.c;
      to.left = static_cast<int>(place.position[0] - problem_.window[0].padding);
      to.top = static_cast<int>(place.position[1] - problem_.window[1].padding);
      to.factor = problem_.is_scaled() ? RowFactorOf(params.data, place.row_scale) : 0;
    } else if (const int column = row - kRows; column < kColumns) {
      shared.columns[column] =
          ColumnScaling::Of(problem_, params.data, corner.channel + min(column, columns_ - 1));
    }
    __syncthreads();
  }

  __device__ __forceinline__ void Compute() {
    const int steps = (params_.vecs + kLineVecs - 1) / kLineVecs;
    Sums sums = {};
    FactorSums factors = {};
    for (int step = 1 - kStages; step < steps; ++step) {
      if (step >= 0) {
        AwaitCommittedCopies<kStages - 2>();
        __syncthreads();
      }
      if (const int ahead = step + kStages - 1; ahead < steps) Load(ahead);
      CommitCopies();
      if (step < 0) continue;
      const std::uint32_t stage = SharedAddress(shared_.stages[step % kStages]);
      problem_.has_shifted_factors() ? Multiply<true>(stage, sums, factors)
                                     : Multiply<false>(stage, sums, factors);
    }
    if (problem_.has_shifted_factors()) Correct(sums, factors, steps * kLineBytes);
    Store(sums);
  }

 private:
  static constexpr int kColumnWarps = kColumns / kWarpColumns;
  static constexpr int kWarpRows = kRows / (kThreads / kWarpSize / kColumnWarps);
  /// For each 16 rows, four sums for each 8 columns.
  static constexpr int kPieceSums = kWarpColumns / 2;
  using Sums = Pack<std::int32_t, kWarpRows / 16 * kPieceSums>;

  /// Of the terms in this lane's fragments: for each 8 rows, and each 8 columns.
  struct FactorSums {
    int rows[kWarpRows / 8];
    int columns[kWarpColumns / 8];
  };

  __device__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ static int warp_row() { return threadIdx.x / kWarpSize / kColumnWarps * kWarpRows; }
  __device__ static int warp_column() {
    return threadIdx.x / kWarpSize % kColumnWarps * kWarpColumns;
  }

  __device__ __forceinline__ void Load(int step) const {
    const int vec = threadIdx.x % kLineVecs;
    const int line = threadIdx.x / kLineVecs;
    std::byte* to = shared_.stages[step % kStages] + Swizzled(line, vec);
    const DimList& terms = problem_.terms;
    int tap_y = step * kLineVecs + vec;
    const bool exists = tap_y < params_.vecs;
    const int channel = params_.tap_vecs.Split(tap_y) * kVecTerms;
    const int tap_x = params_.filter_width.Split(tap_y);
    const int count = exists ? min(kVecTerms, static_cast<int>(terms[0].size) - channel) : 0;

    const unsigned right = tap_x * static_cast<unsigned>(terms[1].step.position[0]);
    const unsigned lower = tap_y * static_cast<unsigned>(terms[2].step.position[1]);
    const auto& [across, down] = problem_.window;
    const std::int64_t a =
        channel * (kAligned ? 1 : terms[0].step.a) + right * across.stride + lower * down.stride;
#pragma unroll
    for (int first = 0; first < kRows; first += kLinesAtOnce) {
      const RowPlace& row = shared_.rows[first + line];
      const bool is_inside = row.left + right < static_cast<unsigned>(across.size) &&
                             row.top + lower < static_cast<unsigned>(down.size);
      if (!is_inside && a_.given_zero != 0) {
        FillTerms(to + first * kLineBytes, a_.padding(), count);
        continue;
      }
      CopyTerms<kAligned>(to + first * kLineBytes, params_.data.a, row.a + a, terms[0].step.a,
                          is_inside ? count : 0);
    }

    const std::int64_t b = first_b_ + channel * (kAligned ? 1 : terms[0].step.b) +
                           tap_x * terms[1].step.b + tap_y * terms[2].step.b;
#pragma unroll
    for (int first = 0; first < kColumns; first += kLinesAtOnce) {
      const int column = min(first + ColumnOfLine(line), columns_ - 1);
      CopyTerms<kAligned>(to + (kRows + first) * kLineBytes, params_.data.b,
                          b + column * problem_.columns.step.b, terms[0].step.b, count);
    }
  }

  template <bool kShifted>
  __device__ __forceinline__ void Multiply(std::uint32_t stage, Sums& sums,
                                           FactorSums& factors) const {
#pragma unroll
    for (int vec = 0; vec < kLineVecs; vec += 2) {
      const std::uint32_t a = stage + Swizzled(warp_row() + lane() % 16, vec + lane() / 16);
      const std::uint32_t b = stage + Swizzled(kRows + warp_column() + lane() / 16 * 8 + lane() % 8,
                                               vec + lane() / 8 % 2);
      Fragment columns[] = {LoadMatrices(b), LoadMatrices(b + 16 * kLineBytes)};
#pragma unroll
      for (int i = 0; kShifted && i < 8; ++i)
        Tally(columns[i / 4][i % 4], SignedBytes::FlipOf(problem_.b_format),
              factors.columns[i / 2]);
#pragma unroll
      for (int piece = 0; piece < kWarpRows / 16; ++piece) {
        Fragment rows = LoadMatrices(a + piece * 16 * kLineBytes);
#pragma unroll
        for (int i = 0; kShifted && i < 4; ++i)
          Tally(rows[i], a_.flip, factors.rows[piece * 2 + i % 2]);
#pragma unroll
        for (int i = 0; i < kWarpColumns / 8; ++i)
          MultiplyAdd(rows, columns[i / 2][i % 2 * 2], columns[i / 2][i % 2 * 2 + 1],
                      &sums[piece * kPieceSums + 4 * i]);
      }
    }
  }

  __device__ __forceinline__ static void Tally(std::uint32_t& word, std::uint32_t flip, int& sum) {
    word ^= flip;
    sum = __dp4a(static_cast<int>(word), SignedBytes::kOnes, sum);
  }

  // Of the `multiplied` terms, those that do not exist were bytes of 0 in both factors.
  __device__ __forceinline__ void Correct(Sums& sums, FactorSums& factors, int multiplied) const {
    const auto absent = static_cast<unsigned>(multiplied - problem_.terms.size());
#pragma unroll
    for (int& row : factors.rows)
      row = SumOverQuad(row) - multiplied * static_cast<unsigned>(a_.zero);
#pragma unroll
    for (int& column : factors.columns) column = SumOverQuad(column);
#pragma unroll
    for (int own = 0; own < 8; ++own) {
      const SignedBytes b(problem_.b_format, params_.data.b_zero_point,
                          first_channel_ + min(warp_column() + lane() % 4 * 8 + own, columns_ - 1));
      // Unsigned, since only the corrected sum has to fit.
      const unsigned column =
          __shfl_sync(~0U, factors.columns[own / 2], (lane() % 4 * 2 + own % 2) * 4);
      const unsigned excess = a_.zero * column + absent * a_.given_zero * b.given_zero;
#pragma unroll
      for (int row = 0; row < kWarpRows / 8; ++row)
        sums[row / 2 * kPieceSums + own / 2 * 4 + row % 2 * 2 + own % 2] -=
            excess + b.zero * static_cast<unsigned>(factors.rows[row]);
    }
  }

  __device__ __forceinline__ void Store(const Sums& sums) const {
    const int column = warp_column() + lane() % 4 * 8;
    const ResultWriter writer(problem_, params_.data);
#pragma unroll 1
    for (int piece = 0; piece < kWarpRows / 16; ++piece) {
      const int row = warp_row() + piece * 16 + lane() / 4;
      const auto mixed = PieceOf<kPieceSums>(sums, piece);
      Pack<std::int32_t, kPieceSums> by_row;
#pragma unroll
      for (int i = 0; i < kPieceSums; ++i) by_row[i / 2 % 2 * 8 + i / 4 * 2 + i % 2] = mixed[i];
      writer.Write(
          by_row,
          [&](int i) {
            return shared_.columns[column + i % 8].Apply(by_row[i],
                                                         shared_.rows[row + i / 8 * 8].factor);
          },
          [&]<class T>(const Pack<T, kPieceSums>& results) {
            const auto halves = BitCast<Pack<Pack<T, 8>, 2>>(results);
            const std::int64_t step = problem_.columns.step.c;
#pragma unroll
            for (int half = 0; half < 2; ++half) {
              if (row + half * 8 < rows_)
                StoreElements(params_.data.c, shared_.rows[row + half * 8].c + column * step, step,
                              columns_ - column, halves[half]);
            }
          });
    }
  }

  const Params& params_;
  const Contraction& problem_;
  Shared& shared_;
  SignedBytes a_;
  /// From the tile's first on.
  int rows_;
  int columns_;
  std::int64_t first_b_;
  std::int64_t first_channel_;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 2) Tiles(const __grid_constant__ Params params) {
  extern __shared__ __align__(128) std::byte shared[];
  AwaitPriorKernels();
  T(params, *reinterpret_cast<typename T::Shared*>(shared)).Compute();
}

template <class T>
Launch<Params> LaunchOf(dim3 grid) {
  return {Tiles<T>, grid, kThreads, sizeof(typename T::Shared)};
}

template <int kColumns>
class Int8Tiles final : public Kernel {
 public:
  explicit Int8Tiles(const Contraction& problem)
      : has_aligned_terms_(problem.HasAlignedTerms(kLineAlignment)) {
    const std::int64_t tap_vecs = CeilDiv(problem.terms[0].size, kVecTerms);
    params_ = {problem,
               {},
               static_cast<int>(problem.rows.size()),
               static_cast<int>(tap_vecs * problem.terms.size(1)),
               Divisor(tap_vecs),
               Divisor(problem.terms[1].size),
               Divisor(CeilDiv(problem.columns.size, kColumns)),
               Divisor(CeilDiv(problem.rows.size(), kRows))};
    const dim3 grid =
        Grid(problem.batch.size() * params_.row_tiles.value * params_.column_tiles.value);
    aligned_ = LaunchOf<Tile<kColumns, true>>(grid);
    gathering_ = LaunchOf<Tile<kColumns, false>>(grid);
  }

  void Run(const KernelArgs& args) const override {
    Params params = params_;
    params.data = params.problem.DataOf(args);
    const bool is_aligned =
        has_aligned_terms_ && AreAligned({params.data.a, params.data.b}, kLineAlignment);
    (is_aligned ? aligned_ : gathering_)(args.context.stream(), params);
  }
  std::string variant() const override { return StrCat(kRows, "x", kColumns); }

 private:
  bool has_aligned_terms_;
  Params params_;
  Launch<Params> aligned_;
  Launch<Params> gathering_;
};

// With aligned terms.
double SecondsOf(const Contraction& problem, int columns) {
  const double tiles = Times(problem.batch.size(), CeilDiv(problem.rows.size(), kRows),
                             CeilDiv(problem.columns.size, columns));
  const double each = std::ceil(tiles / CurrentDeviceLimits().processors);
  const double steps =
      Times(CeilDiv(CeilDiv(problem.terms[0].size, kVecTerms) * problem.terms.size(1), kLineVecs));
  const bool stores_vectors = problem.columns.step.c == 1 && problem.rows[0].step.c % 8 == 0;
  const double busy = 1130 + steps * (630 + 2.7 * columns) + columns * (stores_vectors ? 24 : 80);
  const double alone = 1830 + 1000 * steps;
  return Int8Seconds(1.2e-6, Overlapped(each * busy, std::ceil(each / 2) * alone),
                     Int8Bytes(problem));
}

}  // namespace

Offer OfferInt8Mma(const Contraction& problem, Context& /*context*/) {
  if (!problem.has_small_indices()) return Offer::Decline("it counts in 32 bits");
  constexpr int kWide = 128;
  constexpr int kNarrow = 64;
  const std::int64_t columns = problem.columns.size;
  const std::int64_t wide_tiles =
      problem.batch.size() * CeilDiv(problem.rows.size(), kRows) * CeilDiv(columns, kWide);
  const bool is_wide = wide_tiles >= CurrentDeviceLimits().processors &&
                       4 * RoundUp(columns, kWide) < 5 * RoundUp(columns, kNarrow);
  Offer offer;
  if (problem.HasAlignedTerms(kLineAlignment))
    offer.estimate.seconds = SecondsOf(problem, is_wide ? kWide : kNarrow);
  if (is_wide || problem.tuning)
    offer.kernels.push_back(std::make_shared<Int8Tiles<kWide>>(problem));
  if (!is_wide || problem.tuning)
    offer.kernels.push_back(std::make_shared<Int8Tiles<kNarrow>>(problem));
  return offer;
}

}  // namespace phi::inline v1::gpu
