// Many small or thin 16-bit products, such as attention's, read and written where they lie.
//
// They are bound by memory, so a block takes one tile with no pipeline, and the other blocks hide
// its latency. cuBLASLt needs copies of heads that lie between each other, and has only slow
// kernels for lines that are not whole vectors, such as a window's 49 keys.
#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

/// Of a tile's rows, columns and terms.
constexpr int kSide = 64;
/// Of one warp's instruction.
constexpr int kSquare = 16;
constexpr int kThreads = kSide / kSquare * kWarpSize;
constexpr int kVecElements = kVecBytes / 2;
/// An odd number of vecs, so that ldmatrix has no bank conflict.
constexpr int kPitch = kSide + kVecElements;

/// As lines of neighbouring elements.
struct Matrix {
  std::uint16_t* data;
  int line_stride;
  /// The elements that are moved as one: 1, 2 or kVecElements.
  int width;
  /// Of a factor: each line is one term.
  bool is_transposed;
};

/// The result's lines are its rows.
struct Params {
  DimList batch;
  Matrix a;
  Matrix b;
  Matrix c;
  int rows;
  int columns;
  int terms;
  Divisor row_tiles;
  Divisor column_tiles;
};

/// The part of a matrix that a block holds in shared memory.
struct Tile {
  /// Calls visit(place in shared memory, place in the matrix, whether the matrix has it) for this
  /// thread's pieces of the squares that the tile touches, and `flush` after each kBatch of them.
  template <int kWidth, int kBatch, class Visit, class Flush>
  __device__ __forceinline__ void ForEachPiece(const Visit& visit, const Flush& flush) const {
    constexpr int kLinesAtOnce = kThreads * kWidth / kSide;
    const int at = threadIdx.x * kWidth % kSide;
    if (at >= RoundUp(length, kSquare)) return;
    const int own_lines = at < length ? lines : 0;
#pragma unroll 1
    for (int first = threadIdx.x * kWidth / kSide; first < RoundUp(lines, kSquare);
         first += kBatch * kLinesAtOnce) {
      std::uint16_t* place = data + first * line_stride + at;
#pragma unroll
      for (int i = 0; i < kBatch; ++i, StepBy(place, 2LL * kLinesAtOnce * line_stride))
        visit(i, shared + (first + i * kLinesAtOnce) * kPitch + at, place,
              first + i * kLinesAtOnce < own_lines);
      flush(shared + first * kPitch + at, kLinesAtOnce * kPitch);
    }
  }

  template <int kWidth>
  __device__ __forceinline__ void LoadAsync() const {
    ForEachPiece<kWidth, kVecElements / kWidth>(
        [](int, std::uint16_t* to, const std::uint16_t* from, bool exists) {
          CopyPieceAsync<kWidth * 2>(to, from, exists);
        },
        [](auto...) {});
  }

  __device__ __forceinline__ void Load(int width) const {
    if (width == kVecElements) return LoadAsync<kVecElements>();
    if (width == 2) return LoadAsync<2>();
    // No asynchronous copy is so narrow.
    constexpr int kBatch = kSide * kSide / kThreads;
    std::uint16_t held[kBatch];
    ForEachPiece<1, kBatch>([&](int i, std::uint16_t*, const std::uint16_t* from,
                                bool exists) { held[i] = exists ? *from : 0; },
                            [&](std::uint16_t* to, int step) {
#pragma unroll
                              for (int i = 0; i < kBatch; ++i) to[i * step] = held[i];
                            });
  }

  template <int kWidth>
  __device__ __forceinline__ void StorePieces() const {
    using Piece = Word<kWidth * 2>;
    ForEachPiece<kWidth, kVecElements / kWidth>(
        [](int, const std::uint16_t* from, std::uint16_t* to, bool exists) {
          if (exists) StorePack(to, LoadPack<Piece>(from));
        },
        [](auto...) {});
  }

  __device__ __forceinline__ void Store(int width) const {
    if (width == kVecElements) return StorePieces<kVecElements>();
    width == 2 ? StorePieces<2>() : StorePieces<1>();
  }

  std::uint16_t* shared;
  std::uint16_t* data;
  int line_stride;
  int lines;
  int length;
};

/// A factor's side of the block's tile: some of its rows or columns, which are called outer.
class Factor {
 public:
  __device__ Factor(const Matrix& matrix, std::int64_t offset, int first, int count,
                    std::uint16_t* shared)
      : matrix_(matrix),
        data_(matrix.data + offset + first * (matrix.is_transposed ? 1 : matrix.line_stride)),
        count_(count),
        shared_(shared) {}

  __device__ __forceinline__ void Load(int first_term, int terms) const {
    const bool turned = matrix_.is_transposed;
    const Tile tile{shared_, data_ + first_term * (turned ? matrix_.line_stride : 1),
                    matrix_.line_stride, turned ? terms : count_, turned ? count_ : terms};
    tile.Load(matrix_.width);
  }

  /// Its four matrices go down the outer indices first.
  __device__ __forceinline__ Fragment SquareAt(int outer, int term) const {
    const int lane = threadIdx.x % kWarpSize;
    if (matrix_.is_transposed)
      return LoadMatrices<true>(SharedAddress(shared_ + (term + lane / 16 * 8 + lane % 8) * kPitch +
                                              outer + lane / 8 % 2 * 8));
    return LoadMatrices(
        SharedAddress(shared_ + (outer + lane % 16) * kPitch + term + lane / 16 * 8));
  }

 private:
  const Matrix& matrix_;
  std::uint16_t* data_;
  int count_;
  std::uint16_t* shared_;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 6) ThinBatch(const __grid_constant__ Params params) {
  __shared__ __align__(kVecBytes) std::uint16_t shared[2][kSide * kPitch];
  int item = blockIdx.x;
  const int first_column = params.column_tiles.Split(item) * kSide;
  const int first_row = params.row_tiles.Split(item) * kSide;
  const int rows = min(params.rows - first_row, kSide);
  const int columns = min(params.columns - first_column, kSide);
  const Offsets place = params.batch.Locate({}, item);
  const Factor a(params.a, place.a, first_row, rows, shared[0]);
  const Factor b(params.b, place.b, first_column, columns, shared[1]);
  const int own_row = threadIdx.x / kWarpSize * kSquare;
  float sums[kSide / 8][4] = {};
  AwaitPriorKernels();
#pragma unroll 1
  for (int first_term = 0; first_term < params.terms; first_term += kSide) {
    const int terms = min(params.terms - first_term, kSide);
    b.Load(first_term, terms);
    a.Load(first_term, terms);
    AwaitCopies();
    __syncthreads();
#pragma unroll 1
    for (int term = 0; term < terms && own_row < rows; term += kSquare) {
      const Fragment left = a.SquareAt(own_row, term);
#pragma unroll
      for (int column = 0; column < kSide; column += kSquare) {
        if (column >= columns) break;
        const Fragment right = b.SquareAt(column, term);
        MultiplyAdd<T>(left, right[0], right[2], sums[column / 8]);
        MultiplyAdd<T>(left, right[1], right[3], sums[column / 8 + 1]);
      }
    }
    __syncthreads();
  }
  const int lane = threadIdx.x % kWarpSize;
  auto* const pairs = reinterpret_cast<std::uint32_t*>(shared[0] + (own_row + lane / 4) * kPitch);
#pragma unroll
  for (int i = 0; i < kSide / 4; ++i)
    pairs[i % 2 * 4 * kPitch + i / 2 * 4 + lane % 4] =
        NarrowPair<T>(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
  __syncthreads();
  const Matrix& c = params.c;
  const Tile result{shared[0], c.data + place.c + first_row * c.line_stride + first_column,
                    c.line_stride, rows, columns};
  result.Store(c.width);
}

int WidthFor(std::int64_t multiple) {
  return multiple % kVecElements == 0 ? kVecElements : multiple % 2 == 0 ? 2 : 1;
}

// Nothing unless the operand's elements are neighbours along `inner` or `outer`.
std::optional<Matrix> MatrixOf(const DimList& batch, std::int64_t Offsets::*operand,
                               ContractionDim outer, ContractionDim inner) {
  const bool is_transposed =
      inner.step.*operand != 1 && (outer.step.*operand == 1 || inner.size > 1);
  if (is_transposed) std::swap(outer, inner);
  const std::int64_t stride = outer.size > 1 ? outer.step.*operand : 0;
  if ((inner.step.*operand != 1 && inner.size > 1) ||
      Times(std::abs(stride), outer.size + kSide) + Times(inner.size) > Contraction::kSmallIndex)
    return std::nullopt;
  std::int64_t multiple = stride | inner.size;
  for (int i = 0; i < batch.count(); ++i) multiple |= batch[i].step.*operand;
  return Matrix{nullptr, static_cast<int>(stride), WidthFor(multiple), is_transposed};
}

class ThinBatchKernel final : public Kernel {
 public:
  ThinBatchKernel(const Contraction& problem, const Params& params, std::int64_t tiles)
      : problem_(problem),
        params_(params),
        launch_(problem.dtype == DType::kFloat16 ? ThinBatch<Float16> : ThinBatch<BFloat16>,
                Grid(tiles), kThreads) {}

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    Params params = params_;
    const auto bind = [](Matrix& matrix, const void* pointer) {
      matrix.data = static_cast<std::uint16_t*>(const_cast<void*>(pointer));
      matrix.width = WidthFor(matrix.width | reinterpret_cast<std::intptr_t>(pointer) / 2);
    };
    bind(params.a, data.a);
    bind(params.b, data.b);
    bind(params.c, data.c);
    launch_(args.context.stream(), params);
  }

 private:
  Contraction problem_;
  Params params_;
  Launch<Params> launch_;
};

// The same product, as its result's transpose.
Contraction Transposed(Contraction problem) {
  const ContractionDim rows = problem.rows[0];
  problem.rows = {};
  problem.rows.Append(std::exchange(problem.columns, rows));
  for (const std::span dims : {problem.batch.dims(), problem.rows.dims(),
                               std::span(&problem.columns, 1), problem.terms.dims()}) {
    for (ContractionDim& dim : dims) std::swap(dim.step.a, dim.step.b);
  }
  std::swap(problem.a_input, problem.b_input);
  return problem;
}

}  // namespace

Offer OfferThinBatch(const Contraction& given, Context& /*context*/) {
  if (!IsHalf(given.dtype) || given.rows.count() > 1 || given.terms.count() > 1 ||
      !given.epilogue.empty())
    return Offer::Decline("it takes batches of 16-bit matrices, with no epilogue");
  const Contraction problem =
      given.columns.step.c != 1 && given.rows[0].step.c == 1 ? Transposed(given) : given;
  const ContractionDim& rows = problem.rows[0];
  const ContractionDim& columns = problem.columns;
  const ContractionDim& terms = problem.terms[0];
  const std::optional<Matrix> a = MatrixOf(problem.batch, &Offsets::a, rows, terms);
  const std::optional<Matrix> b = MatrixOf(problem.batch, &Offsets::b, columns, terms);
  const std::optional<Matrix> c = MatrixOf(problem.batch, &Offsets::c, rows, columns);
  const std::int64_t tiles =
      problem.batch.size() * CeilDiv(rows.size, kSide) * CeilDiv(columns.size, kSide);
  if (!a || !b || !c || c->is_transposed || tiles > INT32_MAX ||
      std::max({rows.size, columns.size, terms.size}) > Contraction::kSmallIndex)
    return Offer::Decline("a matrix is too large, or has no lines of neighbouring elements");
  const auto [shortest, longest] = std::minmax({rows.size, columns.size, terms.size});
  // With long sums, it takes several blocks on a multiprocessor to hide their loads.
  if (problem.batch.size() == 1 || shortest > 2 * kSide ||
      (terms.size > 2 * kSide && tiles < 2 * CurrentDeviceLimits().processors))
    return Offer::Decline("the products are not many and thin");
  // On whole vectors cuBLASLt is faster, by more than its copies take once the matrices are long.
  if (std::min({a->width, b->width, c->width}) == kVecElements &&
      (problem.batch.count() == 1 || longest > 4 * kSide))
    return Offer::Decline("cuBLASLt is faster on these matrices");
  const Params params{problem.batch,
                      *a,
                      *b,
                      *c,
                      static_cast<int>(rows.size),
                      static_cast<int>(columns.size),
                      static_cast<int>(terms.size),
                      Divisor(CeilDiv(rows.size, kSide)),
                      Divisor(CeilDiv(columns.size, kSide))};
  return Offer::Accept(std::make_shared<ThinBatchKernel>(problem, params, tiles));
}

}  // namespace phi::inline v1::gpu
