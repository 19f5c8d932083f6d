// A product as dot products: vectors run along the terms, and their lanes are added at the end.
//
// It serves factors whose terms are contiguous in both, and packs nothing. So it wins where packing
// would cost as much as the arithmetic: with few rows or columns, and long sums.
#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {
namespace {

/// The terms that are summed in registers, before their sum is added to one in double.
constexpr std::int64_t kMaxChunk = 1024;
constexpr std::int64_t kMaxRuns = 64;

struct TileShape {
  int rows;
  int columns;
  /// Sums for each result, so that a small tile does not wait on its own.
  int chains;
};

constexpr std::array kShapes = {TileShape{4, kRegisters / 5, 1}, TileShape{2, 4, 1},
                                TileShape{1, 4, 2}, TileShape{4, 1, 2}, TileShape{1, 1, 4}};

/// Contiguous terms.
struct TermRun {
  std::int64_t a;
  std::int64_t b;
  std::int64_t length;
};

// Rows and columns past the edge repeat the last, and `sums` has room for them.
template <class T, int kShape>
void AddTile(const T* const* rows, const T* const* columns, std::span<const TermRun> runs,
             double* sums, std::int64_t pitch) {
  using V = VecOf<LaneType<T>>;
  constexpr int kRows = kShapes[kShape].rows;
  constexpr int kColumns = kShapes[kShape].columns;
  constexpr int kChains = kShapes[kShape].chains;
  constexpr int kWidth = kLanesOf<LaneType<T>>;
  V totals[kChains][kRows][kColumns] = {};
  for (const TermRun& run : runs) {
    const auto add = [&](auto chain, std::int64_t i, std::int64_t count)
        __attribute__((always_inline)) {
      V held[kColumns];
      Unroll<kColumns>([&](auto j) __attribute__((always_inline)) {
        held[j] = LoadFirst(columns[j] + run.b + i, count);
      });
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        V factor = LoadFirst(rows[row] + run.a + i, count);
        if constexpr (std::same_as<V, Vec> && kColumns > 1) isa::KeepInRegister(factor);
#pragma GCC unroll 8
        for (int j = 0; j < kColumns; ++j)
          totals[chain][row][j] = MultiplyAdd(factor, held[j], totals[chain][row][j]);
      }
    };
    std::int64_t i = 0;
    for (; i + kChains * kWidth <= run.length; i += kChains * kWidth)
      Unroll<kChains>([&](auto chain) __attribute__((always_inline)) {
        add(chain, i + chain * kWidth, kWidth);
      });
    for (; i < run.length; i += kWidth) add(std::integral_constant<int, 0>(), i, run.length - i);
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kColumns; ++i) {
    V total = totals[0][i / kColumns][i % kColumns];
    for (int chain = 1; chain < kChains; ++chain)
      total += totals[chain][i / kColumns][i % kColumns];
    sums[i / kColumns * pitch + i % kColumns] += CombineLanes(total, std::plus())[0];
  }
}

template <class T>
class DotProducts final : public Kernel {
 public:
  DotProducts(const Contraction& problem, int tasks)
      : problem_(problem),
        piece_(EvenPart(CeilDiv(problem.terms[0].size, kWidth), kMaxChunk / kWidth) * kWidth),
        pieces_(CeilDiv(problem.terms[0].size, piece_)),
        runs_(pieces_ * problem.terms.size(1)),
        chunk_runs_(EvenPart(runs_, std::clamp<std::int64_t>(kMaxChunk / piece_, 1, kMaxRuns))),
        shape_(std::ranges::min(std::array{0, 1, 2, 3, 4}, {},
                                [&](int shape) { return TilesCycles(shape); })) {
    const TileShape tile = kShapes[shape_];
    // A tile's rows stay in the first cache, and a block's columns in the second.
    const std::int64_t columns = std::min(
        CoreCacheBytes() / 3 / (chunk_runs_ * piece_ * std::int64_t{sizeof(T)}), kMaxBlock);
    // Results that are few are not worth cutting, and their sums are shared out instead.
    const bool splits_terms = problem.results() <= kMaxBlock * tasks &&
                              runs_ >= 2 * tasks * chunk_runs_ && problem.batch.size() < 8 * tasks;
    splits_ = splits_terms ? tasks : 1;
    block_ = BlockFor(problem.batch.size(), {problem.rows.size(), problem.columns.size},
                      {tile.rows, tile.columns}, {kMaxBlock, columns}, splits_terms ? 1 : tasks);
    row_blocks_ = CeilDiv(problem.rows.size(), block_.rows);
    column_blocks_ = CeilDiv(problem.columns.size, block_.columns);
    blocks_ = problem.batch.size() * row_blocks_ * column_blocks_;
    tasks_ = static_cast<int>(std::min<std::int64_t>(tasks, blocks_ * splits_));
    WorkspaceLayout layout;
    layout.Reserve(block_size() * std::int64_t{sizeof(double)});
    scratch_ = {tasks_, layout};
  }

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    auto* const parts = BufferAt<double>(args.workspace, scratch_.bytes());
    scratch_.ForEach(args.context, args.workspace, splits_ * blocks_,
                     [&](std::int64_t item, std::byte* scratch) {
                       if (splits_ > 1)
                         return Sum(data, BlockAt(item % blocks_),
                                    Share(runs_, splits_, item / blocks_),
                                    parts + item * block_size());
                       const Block block = BlockAt(item);
                       Sum(data, block, {0, runs_}, BufferAt<double>(scratch, 0));
                       Store(data, block, BufferAt<double>(scratch, 0));
                     });
    if (splits_ == 1) return;
    const std::int64_t size = blocks_ * block_size();
    for (std::int64_t split = 1; split < splits_; ++split)
      std::transform(parts, parts + size, parts + split * size, parts, std::plus());
    for (std::int64_t block = 0; block < blocks_; ++block)
      Store(data, BlockAt(block), parts + block * block_size());
  }

  std::size_t workspace_bytes() const override {
    return scratch_.bytes() + (splits_ > 1 ? splits_ * blocks_ * block_size() * sizeof(double) : 0);
  }
  std::string variant() const override { return kIsaName; }

  Estimate estimate() const {
    const double storing =
        Times(problem_.results(), problem_.epilogue.activation > Activation::kLeakyRelu ? 60 : 6);
    return EstimateOf(
        Times(problem_.batch.size()) * TilesCycles(shape_) + storing + Times(blocks_, 80),
        splits_ * blocks_, tasks_);
  }

 private:
  static constexpr std::int64_t kWidth = kLanesOf<LaneType<T>>;
  static constexpr std::int64_t kMaxBlock = 192;

  struct Block {
    Offsets origin;
    std::int64_t first_row;
    BlockSize size;
  };

  std::int64_t block_size() const { return block_.rows * block_.columns; }

  double TilesCycles(int shape) const {
    const auto [rows, columns, chains] = kShapes[shape];
    // The factors stream from the second cache at best.
    const double step = std::max({0.55 * rows * columns, 0.85 * (rows + columns), 4.0 / chains});
    const double steps = Times(problem_.terms.size(1), CeilDiv(problem_.terms[0].size, kWidth));
    return Times(CeilDiv(problem_.rows.size(), rows), CeilDiv(problem_.columns.size, columns)) *
           (steps * step + Times(runs_, 12) +
            Times(CeilDiv(runs_, chunk_runs_), 5 * rows * columns + 20));
  }

  Block BlockAt(std::int64_t index) const {
    const std::int64_t per_item = row_blocks_ * column_blocks_;
    if (per_item == 1)
      return {problem_.batch.Locate({}, index), 0, {problem_.rows.size(), problem_.columns.size}};
    const std::int64_t row = index % row_blocks_ * block_.rows;
    const std::int64_t column = index % per_item / row_blocks_ * block_.columns;
    return {problem_.batch.Locate({}, index / per_item).After(problem_.columns.step, column),
            row,
            {std::min(block_.rows, problem_.rows.size() - row),
             std::min(block_.columns, problem_.columns.size - column)}};
  }

  void Sum(const ContractionData& data, const Block& block, Range runs, double* sums) const {
    static constexpr std::array kAddTile = {AddTile<T, 0>, AddTile<T, 1>, AddTile<T, 2>,
                                            AddTile<T, 3>, AddTile<T, 4>};
    std::array<const T*, kMaxBlock> rows;
    std::array<const T*, kMaxBlock> columns;
    for (std::int64_t i = 0; i < block_.rows; ++i)
      rows[i] =
          static_cast<const T*>(data.a) +
          problem_.rows.Locate(block.origin, block.first_row + std::min(i, block.size.rows - 1)).a;
    for (std::int64_t i = 0; i < block_.columns; ++i)
      columns[i] = static_cast<const T*>(data.b) + block.origin.b +
                   std::min(i, block.size.columns - 1) * problem_.columns.step.b;
    std::fill_n(sums, block_size(), 0.0);
    std::array<TermRun, kMaxRuns> chunk;
    for (std::int64_t run = runs.begin; run < runs.end;) {
      std::size_t count = 0;
      for (; std::cmp_less(count, chunk_runs_) && run < runs.end; ++run) {
        const std::int64_t outer = pieces_ == 1 ? run : run / pieces_;
        const std::int64_t first = (run - outer * pieces_) * piece_;
        const Offsets start = problem_.terms.Locate({}, outer, 1);
        chunk[count++] = {start.a + first, start.b + first,
                          std::min(piece_, problem_.terms[0].size - first)};
      }
      for (std::int64_t row = 0; row < block.size.rows; row += kShapes[shape_].rows) {
        for (std::int64_t column = 0; column < block.size.columns;
             column += kShapes[shape_].columns)
          kAddTile[shape_](&rows[row], &columns[column], {chunk.data(), count},
                           sums + row * block_.columns + column, block_.columns);
      }
    }
  }

  void Store(const ContractionData& data, const Block& block, const double* sums) const {
    const Offsets step = problem_.columns.step;
    const bool is_plain = data.epilogue.empty();
    for (std::int64_t row = 0; row < block.size.rows; ++row, sums += block_.columns) {
      const Offsets start = problem_.rows.Locate(block.origin, block.first_row + row);
      for (std::int64_t column = 0; column < block.size.columns; ++column) {
        if (is_plain) {
          static_cast<T*>(data.c)[start.c + column * step.c] = Convert<T>(sums[column]);
        } else {
          StoreFinished<T>(data, start.After(step, column), sums[column]);
        }
      }
    }
  }

  Contraction problem_;
  /// The innermost dim of the terms is cut into `pieces_` runs of this length.
  std::int64_t piece_;
  std::int64_t pieces_;
  std::int64_t runs_;
  std::int64_t chunk_runs_;
  int shape_;
  std::int64_t splits_;
  BlockSize block_;
  std::int64_t row_blocks_;
  std::int64_t column_blocks_;
  std::int64_t blocks_;
  int tasks_;
  TaskScratch scratch_;
};

}  // namespace

Offer OfferDot(const Contraction& problem, Context& context) {
  if (problem.terms[0].step.a != 1 || problem.terms[0].step.b != 1)
    return Offer::Decline("the terms are not contiguous in both factors");
  return WithFloatType(problem.dtype, [&]<class T>(T) {
    const auto kernel =
        std::make_shared<DotProducts<T>>(problem, TasksFor(problem, context.options().threads));
    return Offer::Accept(kernel, kernel->estimate());
  });
}

}  // namespace phi::inline v1::cpu
