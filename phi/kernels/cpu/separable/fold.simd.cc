// Pooling, resampling and their linear gradients, one axis at a time.
//
// For each row of the result, the source rows are folded into one line, and then the line's columns
// are. Both folds run over contiguous vectors. With the channels first, several lines are
// transposed in between, so that they take the channels' place and no lane needs a gather.
#include <numeric>

#include "phi/kernels/common/reduce/reducers.h"
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/separable/kernels.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/vec/row.h"
#include "phi/kernels/cpu/vec/square.h"

namespace phi::inline v1::cpu {
namespace {

/// The vectors that are folded together, to spread the cost of reading a tap.
constexpr int kChains = 4;

template <class Reducer, class Real>
class Fold final : public PlanesKernel {
 public:
  Fold(const Separable& problem, int threads)
      : problem_(problem), depth_(problem.channels == 1 ? kChains * kWidth : problem.channels) {
    constexpr std::int64_t kLineElements = 4096;
    const AxisTaps& across = problem.axes[2];
    const std::int64_t columns =
        std::max<std::int64_t>(kLineElements / depth_, problem.channels == 1 ? 256 : 32);
    span_ = std::min(across.sources(),
                     std::max(columns, std::min(2 * across.reach(), across.reach() + 1024)));
    columns_ = std::min(across.results(), columns);
    WorkspaceLayout layout;
    const auto reserve = [&](std::int64_t pixels, std::int64_t depth) {
      // Whole vectors are moved, even past the end.
      const std::int64_t size =
          RoundUp(CheckedMultiply(RoundUp(pixels, kWidth), depth) + kWidth, kWidth);
      return Extent{layout.Reserve(CheckedMultiply(size, (kLocates ? 2 : 1) * sizeof(Real))), size};
    };
    rows_ = reserve(span_, problem.channels == 1 ? kWidth : 0);
    line_ = reserve(span_, depth_);
    results_ = reserve(columns_, depth_);
    row_taps_ = layout.Reserve(
        CheckedMultiply(problem.axes[0].max_taps() * problem.axes[1].max_taps(), sizeof(RowTap)));
    task_bytes_ = static_cast<std::int64_t>(layout.size());
    table_bytes_ = RoundUp(problem.table_bytes(), WorkspaceLayout::kAlignment);
    const double pixels = static_cast<double>(problem.source_pixels() + problem.result_pixels());
    tasks_ =
        TasksFor(0, 2 * pixels * static_cast<double>(problem.planes * problem.channels), threads);
    // Long windows over little data would need more scratch than the data has elements.
    const double bytes =
        pixels * static_cast<double>(problem.planes * problem.channels) * sizeof(Real);
    tasks_ = static_cast<int>(
        std::clamp<double>(std::max(bytes, 64e6) / static_cast<double>(task_bytes_), 1, tasks_));
  }

  std::int64_t workspace_bytes() const override {
    return CheckedAdd(table_bytes_, CheckedMultiply(tasks_, task_bytes_));
  }
  void Prepare(Context& context, void* workspace) const override {
    Tabulate<Real>(problem_, context, tasks_, workspace);
  }

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    const std::int64_t rows = planes * problem_.axes[0].results() * problem_.axes[1].results();
    const std::int64_t together = problem_.channels == 1 ? depth_ : 1;
    const std::int64_t units = CeilDiv(rows, together);
    // With few rows, the tasks share the columns too.
    const std::int64_t row_parts =
        units < 4 * tasks_ ? std::gcd<std::int64_t>(units, tasks_) : tasks_;
    ParallelRanges(context, tasks_, tasks_, [&](int task, Range /*own*/) {
      const Work work{workspace,
                      Advance(workspace, table_bytes_ + task * task_bytes_),
                      {source, problem_.dtype},
                      {result, problem_.dtype},
                      mask};
      const Range own = Share(units, row_parts, task % row_parts);
      Range columns = Share(problem_.axes[2].results(), tasks_ / row_parts, task / row_parts);
      while (columns.begin < columns.end) {
        const Box box = NextBox(workspace, columns);
        columns.begin = box.results.end;
        for (std::int64_t unit = own.begin; unit < own.end; ++unit) {
          const std::int64_t row = unit * together;
          together == 1 ? FoldInterleaved(work, box, row)
                        : FoldPlanar(work, box, {row, std::min(row + together, rows)});
        }
      }
    });
  }

 private:
  static constexpr bool kLocates = Reducer::kLocates;
  static constexpr bool kSums = std::same_as<Reducer, reducers::Sum>;
  static constexpr int kWidth = kLanesOf<Real>;
  using V = VecOf<Real>;
  using Index = decltype(V{} < V{});
  using IndexLane = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  using State = reducers::Partial<V, Index>;

  struct Extent {
    std::int64_t offset;
    std::int64_t size;
  };

  /// States in scratch: their values, and then their indices, whose bits lie in vectors of Real.
  struct Buffer {
    PHI_INLINE State Get(std::int64_t i) const {
      return {Load(values + i), kLocates ? std::bit_cast<Index>(Load(indices + i)) : Index{}};
    }
    PHI_INLINE void Put(std::int64_t i, const State& state) const {
      Store(values + i, state.value);
      if (kLocates) Store(indices + i, std::bit_cast<V>(state.index));
    }
    Buffer From(std::int64_t i) const { return {values + i, indices + (kLocates ? i : 0)}; }

    Real* values;
    Real* indices;
  };

  struct Work {
    Buffer At(Extent extent) const {
      Real* values = BufferAt<Real>(scratch, extent.offset);
      return {values, values + (kLocates ? extent.size : 0)};
    }

    void* tables;
    std::byte* scratch;
    Elements<Real> source;
    Elements<Real> result;
    std::int32_t* mask;
  };

  /// Some columns of the result, and those of the source that they read.
  struct Box {
    Range results;
    Range sources;
  };

  struct RowTap {
    /// The row's first pixel within its plane.
    std::int64_t source;
    Real weight;
  };

  /// A row of the result. Stepping it costs no division.
  struct Row {
    Row(const Separable& problem, std::int64_t row)
        : y(row % problem.axes[1].results()),
          z(row / problem.axes[1].results() % problem.axes[0].results()),
          plane(row / problem.axes[1].results() / problem.axes[0].results()) {}

    void Step(const Separable& problem) {
      if (++y < problem.axes[1].results()) return;
      y = 0;
      if (++z < problem.axes[0].results()) return;
      z = 0;
      ++plane;
    }

    std::int64_t y;
    std::int64_t z;
    std::int64_t plane;
  };

  Box NextBox(void* tables, Range columns) const {
    Box box = {{columns.begin, columns.begin}, {INT64_MAX, 0}};
    for (; box.results.end < std::min(columns.end, columns.begin + columns_); ++box.results.end) {
      const TapList<Real> list = problem_.ListOf<Real>(tables, 2, box.results.end);
      if (list.count == 0) continue;
      const Range wider = {std::min<std::int64_t>(box.sources.begin, list.first),
                           std::max<std::int64_t>(box.sources.end, list.last() + 1)};
      if (wider.end - wider.begin > span_) break;
      box.sources = wider;
    }
    box.sources.begin = std::min(box.sources.begin, box.sources.end);
    return box;
  }

  // Folds `read(tap, i, lanes)` over some taps, for `size` elements. `to` has the earlier ones.
  template <class Taps, class Read>
  PHI_INLINE static void FoldTaps(const Taps taps, const Range some, std::int64_t size,
                                  const Read& read, const Buffer to) {
    // A sum starts at -0, so that one tap of weight 1 copies any value.
    const State start = {
        Broadcast(kSums ? (some.end > 0 ? -Real{0} : 0) : Reducer::template kIdentity<Real>),
        Index{} + std::numeric_limits<IndexLane>::max()};
    const auto fold = [&]<int kCount>(std::integral_constant<int, kCount>, std::int64_t i,
                                      auto lanes) __attribute__((always_inline)) {
      State states[kCount];
      Unroll<kCount>(
          [&](int chain) { states[chain] = some.begin > 0 ? to.Get(i + chain * kWidth) : start; });
      for (std::int64_t k = some.begin; k < some.end; ++k) {
        const auto tap = taps[k];
        Unroll<kCount>([&](int chain) __attribute__((always_inline)) {
          const State more = read(tap, i + chain * kWidth, lanes);
          if constexpr (kSums) {
            states[chain].value =
                MultiplyAdd(Broadcast(tap.weight), more.value, states[chain].value);
          } else {
            states[chain] = Reducer::Combine(states[chain], more);
          }
        });
      }
      Unroll<kCount>([&](int chain) { to.Put(i + chain * kWidth, states[chain]); });
    };
    constexpr std::integral_constant<std::int64_t, kWidth> kWhole;
    std::int64_t i = 0;
    for (; i + kChains * kWidth <= size; i += kChains * kWidth)
      fold(std::integral_constant<int, kChains>(), i, kWhole);
    for (; i < size; i += kWidth) fold(std::integral_constant<int, 1>(), i, size - i);
  }

  // The same for a sum of so many taps that one running total would lose digits.
  template <class Taps, class Read>
  [[gnu::noinline, gnu::cold]] static void SumManyTaps(const Taps taps, std::int64_t count,
                                                       std::int64_t size, const Read read,
                                                       const Buffer to) {
    for (std::int64_t i = 0; i < size; i += kWidth) {
      V sum = {};
      V excess = {};
      for (std::int64_t k = 0; k < count; ++k) {
        const auto tap = taps[k];
        const V term = MultiplyAdd(Broadcast(tap.weight), read(tap, i, size - i).value, -excess);
        const V next = sum + term;
        excess = next - sum - term;
        excess = IsNan(excess * 0) ? V{} : excess;  // An infinite sum stays so.
        sum = next;
      }
      to.Put(i, {sum, Index{}});
    }
  }

  // The processor follows only a few streams well, so taps that are long rows go a few at a time.
  template <bool kAreStreams, class Taps, class Read>
  PHI_INLINE static void FoldAnyTaps(const Taps taps, std::int64_t count, std::int64_t size,
                                     const Read& read, const Buffer to) {
    if constexpr (kSums) {
      if (count > 128) [[unlikely]]
        return SumManyTaps(taps, count, size, read, to);
    }
    constexpr std::int64_t kMostStreams = 6;
    const std::int64_t most = kAreStreams && count > kMostStreams ? 4 : count;
    std::int64_t first = 0;
    do {
      FoldTaps(taps, {first, std::min(first + most, count)}, size, read, to);
    } while (kAreStreams && (first += most) < count);
  }

  // Returns the line. One that would be a copy of a source row, in whole vectors, is that row.
  template <bool kIsPlanar>
  [[gnu::noinline]] Buffer FoldRows(const Work& work, const Box& box, const Row& row,
                                    Buffer to) const {
    const TapList<Real> deep = problem_.ListOf<Real>(work.tables, 0, row.z);
    const TapList<Real> down = problem_.ListOf<Real>(work.tables, 1, row.y);
    auto* const taps = BufferAt<RowTap>(work.scratch, row_taps_);
    std::int64_t count = 0;
    for (int z = 0; z < deep.count; ++z) {
      for (int y = 0; y < down.count; ++y) {
        taps[count++] = {(deep[z].source * problem_.axes[1].sources() + down[y].source) *
                             problem_.axes[2].sources(),
                         deep[z].weight * down[y].weight};
      }
    }
    const std::int64_t channels = problem_.channels;
    const std::int64_t first =
        (row.plane * problem_.source_pixels() + box.sources.begin) * channels;
    if (!kIsPlanar && !kLocates && count == 1 && taps->weight == 1 && channels % kWidth == 0) {
      if (Real* own = work.source.Target(first + taps->source * channels, nullptr))
        return {own, nullptr};
    }
    // A plane's short rows end before the processor has learned to follow them.
    const std::int64_t ahead =
        std::max<std::int64_t>(down.count * problem_.axes[2].sources(), 1024);
    work.source.With([&](const auto* source) __attribute__((always_inline)) {
      source += first;
      const auto read = [=](const RowTap& tap, std::int64_t i, auto lanes)
          __attribute__((always_inline)) {
        if (kIsPlanar) Prefetch(source + tap.source * channels + i + ahead);
        return State{LoadFirst(source + tap.source * channels + i, lanes),
                     Index{} + static_cast<IndexLane>(tap.source)};
      };
      FoldAnyTaps<!kIsPlanar>(taps, count, (box.sources.end - box.sources.begin) * channels, read,
                              to);
    });
    return to;
  }

  // From the line to the results, both [columns, depth]. A short last vector is overwritten later.
  [[gnu::noinline]] void FoldColumns(const Work& work, const Box& box, const Buffer line,
                                     const Buffer results) const {
    const std::int64_t depth = depth_;
    const std::int64_t first = box.sources.begin;
    const auto read = [=](const Tap<Real>& tap, std::int64_t i, auto /*lanes*/)
        __attribute__((always_inline)) {
      State state = line.Get((tap.source - first) * depth + i);
      state.index += tap.source;
      return state;
    };
    const AxisTaps across = problem_.axes[2];
    const TapSpan* table = problem_.TableOf(work.tables, 2);
    for (std::int64_t column = box.results.begin, end = box.results.end, place = 0; column < end;
         ++column, place += depth) {
      const TapList<Real> list = across.ListOf<Real>(table, column);
      FoldAnyTaps<false>(list, list.count, depth, read, results.From(place));
    }
  }

  void FoldInterleaved(const Work& work, const Box& box, std::int64_t row) const {
    const Buffer line = FoldRows<false>(work, box, Row(problem_, row), work.At(line_));
    const std::int64_t first = (row * problem_.axes[2].results() + box.results.begin) * depth_;
    const std::int64_t size = (box.results.end - box.results.begin) * depth_;
    Buffer results = work.At(results_);
    if (depth_ % kWidth == 0) results.values = work.result.Target(first, results.values);
    FoldColumns(work, box, line, results);
    work.result.Write(first, size, results.values);
    for (std::int64_t i = 0; kLocates && work.mask != nullptr && i < size; i += kWidth)
      StoreMask(work.mask + first + i, Load(results.indices + i), size - i);
  }

  void FoldPlanar(const Work& work, const Box& box, Range rows) const {
    const std::int64_t pitch = RoundUp(box.sources.end - box.sources.begin, kWidth);
    const Buffer folded = work.At(rows_);
    const Buffer line = work.At(line_);
    constexpr std::int64_t kDepth = kChains * kWidth;
    Row row(problem_, rows.begin);
    for (std::int64_t first = 0; first < kDepth; first += kWidth) {
      // Lanes past the last row repeat others, so that they hold nothing slow to compute with.
      const std::int64_t count = std::clamp<std::int64_t>(rows.end - rows.begin - first, 0, kWidth);
      for (std::int64_t i = 0; i < count; ++i, row.Step(problem_))
        FoldRows<true>(work, box, row, folded.From(i * pitch));
      for (std::int64_t i = count; first == 0 && i < kWidth; ++i)
        std::fill_n(folded.values + i * pitch, pitch, Real{0});
      for (int plane = 0; plane < (kLocates ? 2 : 1); ++plane) {
        const Real* from = plane == 0 ? folded.values : folded.indices;
        Real* to = (plane == 0 ? line.values : line.indices) + first;
        for (std::int64_t column = 0; column < pitch; column += kWidth) {
          const auto square = Square<Real>::LoadTransposed(from + column, pitch);
          Unroll<kWidth>([&](int i) { Store(to + (column + i) * kDepth, square[i]); });
        }
      }
    }
    const Buffer results = work.At(results_);
    FoldColumns(work, box, line, results);
    if (work.result) {
      const std::int64_t ahead = 2 * kWidth * problem_.axes[2].results();
      work.result.With([&](auto* result) {
        Untranspose(results.values, box, rows, [=](std::int64_t i, V values, std::int64_t count) {
          Prefetch(result + i + ahead);
          StoreFirst(result + i, values, count);
        });
      });
    }
    if (kLocates && work.mask != nullptr) {
      Untranspose(results.indices, box, rows,
                  [mask = work.mask](std::int64_t i, V bits, std::int64_t count) {
                    StoreMask(mask + i, bits, count);
                  });
    }
  }

  template <class Write>
  [[gnu::noinline]] void Untranspose(const Real* from, const Box box, Range rows,
                                     const Write write) const {
    constexpr std::int64_t kDepth = kChains * kWidth;
    const std::int64_t width = problem_.axes[2].results();
    const std::int64_t columns = box.results.end - box.results.begin;
    for (std::int64_t row = rows.begin; row < rows.end; row += kWidth, from += kWidth) {
      for (std::int64_t column = 0; column < columns; column += kWidth) {
        const auto square = Square<Real>::LoadTransposed(from + column * kDepth, kDepth);
        const std::int64_t first = row * width + box.results.begin + column;
        if (row + kWidth <= rows.end && column + kWidth <= columns) {
          Unroll<kWidth>([&](int i) { write(first + i * width, square[i], kWidth); });
          continue;
        }
        const Square<Real> edge = square;
        for (int i = 0; i < std::min<std::int64_t>(kWidth, rows.end - row); ++i)
          write(first + i * width, edge[i], columns - column);
      }
    }
  }

  PHI_INLINE static void StoreMask(std::int32_t* to, V bits, std::int64_t count) {
    if constexpr (std::same_as<Real, float>) {
      StoreFirst(reinterpret_cast<float*>(to), bits, count);
    } else {
      for (int lane = 0; lane < std::min<std::int64_t>(count, kWidth); ++lane)
        to[lane] = static_cast<std::int32_t>(std::bit_cast<Index>(bits)[lane]);
    }
  }

  Separable problem_;
  /// The elements of a line's column: the channels, or the rows that stand in for them.
  std::int64_t depth_;
  /// The most columns of the source, and of the result, in a box.
  std::int64_t span_;
  std::int64_t columns_;
  // In a task's scratch.
  Extent rows_;
  Extent line_;
  Extent results_;
  std::int64_t row_taps_;
  std::int64_t task_bytes_;
  std::int64_t table_bytes_;
  int tasks_;
};

template <class Real>
std::unique_ptr<const PlanesKernel> MakeFoldIn(const Separable& problem, bool locates,
                                               int threads) {
  if (locates) return std::make_unique<Fold<reducers::ArgExtreme<true>, Real>>(problem, threads);
  if (problem.takes_max)
    return std::make_unique<Fold<reducers::Extreme<true>, Real>>(problem, threads);
  return std::make_unique<Fold<reducers::Sum, Real>>(problem, threads);
}

}  // namespace

std::unique_ptr<const PlanesKernel> MakeFold(const Separable& problem, bool locates, int threads) {
  return problem.dtype == DType::kFloat64 ? MakeFoldIn<double>(problem, locates, threads)
                                          : MakeFoldIn<float>(problem, locates, threads);
}

std::shared_ptr<const Kernel> MakeSeparable(const Problem& problem, Context& context) {
  const int threads = context.options().threads;
  const auto fold = [=](const Separable& each, bool locates) {
    auto small = MakeSmallPlanes(each, locates, threads);
    return small != nullptr ? std::move(small) : MakeFold(each, locates, threads);
  };
  return MakeSeparableKernel(
      problem, {.fold = fold,
                .route = [=](const Separable& each) { return MakeScatter(each, threads); },
                .mask_bytes = threads * CoreCacheBytes(),
                .variant = kIsaName});
}

}  // namespace phi::inline v1::cpu
