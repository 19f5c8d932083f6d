// The reduction engine: any reducer, over any axes, in lanes of 64 bits.
//
// Vectors run along the reduced dim if that is innermost, and across the results otherwise. Where
// there are few results, the reduced dims are cut into parts. The parts depend only on the shape,
// so a result has the same bits on any number of threads.
#include "phi/kernels/common/reduce/reduction.h"
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/reduce/kernels.h"
#include "phi/kernels/cpu/vec/row.h"
#include "phi/kernels/cpu/vec/square.h"

namespace phi::inline v1::cpu {
namespace {

/// The most results that an item has, and the most elements that are read at once.
constexpr std::int64_t kBlock = 512;
constexpr int kWidth = kLanesOf<double>;
constexpr int kChains = 4;
constexpr std::int64_t kLeadBytes = 1024;
constexpr std::int64_t kShortRow = 256;

struct Schedule {
  Schedule(const Reduction& reduction, int threads) {
    const ReduceDims::Dim& kept = reduction.kept.dims[0];
    const ReduceDims::Dim& reduced = reduction.reduced.dims[0];
    const bool is_kept_inside =
        kept.stride != 0 && std::abs(kept.stride) < std::abs(reduced.stride);
    along = !(is_kept_inside || reduced.size < std::min<std::int64_t>(kept.size, 16));
    const std::int64_t terms = std::max<std::int64_t>(reduction.reduced.size, 1);
    constexpr std::int64_t kElementsPerPart = 1 << 15;
    block = EvenPart(
        kept.size, along ? std::clamp<std::int64_t>(kElementsPerPart / terms, 1, kBlock) : kBlock);
    blocks = CeilDiv(kept.size, block);
    groups = reduction.kept.size / kept.size * blocks;
    // One thread joins the parts, so each must hold many terms.
    constexpr std::int64_t kTermsPerPart = 256;
    parts = std::clamp<std::int64_t>(std::min(128 / groups, terms * block / kElementsPerPart), 1,
                                     std::max<std::int64_t>(terms / kTermsPerPart, 1));
    has_short_rows =
        reduction.reduced.rank == 1 && terms <= kShortRow && block >= kWidth && parts == 1;
    if (!along && reduced.stride == kept.size * kept.stride && kept.size * kWidth <= kBlock) {
      fold = std::min(kBlock / 2 / kept.size, reduced.size / 8) / kWidth * kWidth;
      fold = std::max<std::int64_t>(fold, 1);
    }
    tasks = static_cast<int>(std::min<std::int64_t>(
        TasksFor(0, static_cast<double>(reduction.kept.size * terms), threads), groups * parts));
  }

  bool along;
  bool has_short_rows;
  /// A group is a block of results along the innermost kept dim. An item is one of its parts.
  std::int64_t block;
  std::int64_t blocks;
  std::int64_t groups;
  std::int64_t parts;
  /// So many short rows that follow one another are taken as one.
  std::int64_t fold = 1;
  int tasks;
};

template <class Reducer, class Lane>
class Reduce final : public Kernel {
 public:
  Reduce(const Reduction& reduction, int threads)
      : reduction_(reduction), plan_(reduction, threads) {}

  std::string variant() const override { return kIsaName; }
  std::size_t workspace_bytes() const override {
    return plan_.parts > 1 ? plan_.groups * plan_.parts * plan_.block * sizeof(Total) : 0;
  }

  void Run(const KernelArgs& args) const override {
    const Elements<Lane> x(args.inputs[0], reduction_.input_dtype);
    const auto part_of = [&](std::int64_t item) {
      return static_cast<Total*>(args.workspace) + item * plan_.block;
    };
    ParallelRanges(args.context, plan_.tasks, plan_.groups * plan_.parts, [&](int, Range items) {
      Total own[kBlock];
      for (std::int64_t item = items.begin; item < items.end; ++item) {
        // A task takes the same part of neighbouring groups, which lie together in memory.
        const Group group = GroupAt(item % plan_.groups);
        const Range terms = Share(reduction_.reduced.size, plan_.parts, item / plan_.groups);
        Total* totals = plan_.parts > 1 ? part_of(item) : own;
        if (!plan_.along) {
          Across(x, group, terms, totals);
        } else if (plan_.has_short_rows) {
          AlongShortRows(x, group, totals);
        } else {
          Along(x, group, terms, totals);
        }
        if (plan_.parts == 1) Finish(group, totals, args.outputs[0]);
      }
    });
    for (std::int64_t index = 0; plan_.parts > 1 && index < plan_.groups; ++index) {
      const Group group = GroupAt(index);
      Total* totals = part_of(index);
      for (std::int64_t part = 1; part < plan_.parts; ++part) {
        const Total* more = part_of(part * plan_.groups + index);
        for (int i = 0; i < group.size; ++i) totals[i] = Reducer::Combine(totals[i], more[i]);
      }
      Finish(group, totals, args.outputs[0]);
    }
  }

 private:
  using Wide = std::conditional_t<std::integral<Lane>, std::int64_t, double>;
  using V = std::conditional_t<std::integral<Lane>, LongVec, DoubleVec>;
  using Total = reducers::Partial<Wide, std::int64_t>;
  using Totals = reducers::Partial<V, LongVec>;

  static constexpr Wide kIdentity = Reducer::template kIdentity<Wide>;

  struct Group {
    ReduceDims::Place place;
    std::int64_t size;
  };

  Group GroupAt(std::int64_t index) const {
    const std::int64_t size = reduction_.kept.dims[0].size;
    const std::int64_t first = index % plan_.blocks * plan_.block;
    return {reduction_.kept.Locate(index / plan_.blocks * size + first),
            std::min(plan_.block, size - first)};
  }

  // Calls visit(place, count) for each run of `terms` along the innermost reduced dim.
  template <class Visit>
  PHI_INLINE void ForEachRun(Range terms, const Visit& visit) const {
    const std::int64_t size = reduction_.reduced.dims[0].size;
    for (std::int64_t term = terms.begin; term < terms.end;) {
      const std::int64_t count =
          std::min(terms.end - term, term < size ? size - term : size - term % size);
      visit(reduction_.reduced.Locate(term), count);
      term += count;
    }
  }

  PHI_INLINE static Totals Start() { return {V{} + kIdentity, LongVec{}}; }
  PHI_INLINE static Totals Add(Totals totals, V values, LongVec indices) {
    if constexpr (std::same_as<Reducer, reducers::Sum> && std::same_as<Lane, float>) {
      return {AddOnMultipliers(totals.value, values), totals.index};
    } else {
      return Reducer::Combine(totals, {Reducer::Map(values), indices});
    }
  }

  void Along(const Elements<Lane>& x, const Group& group, Range terms, Total* totals) const {
    const ReduceDims::Dim dim = reduction_.reduced.dims[0];
    const auto lanes = FromLanes<LongVec>([&](int lane) { return lane * dim.step; });
    Lane buffer[kBlock];
    for (std::int64_t result = 0; result < group.size; ++result) {
      const std::int64_t start = group.place.offset + result * reduction_.kept.dims[0].stride;
      Totals chains[kChains] = {Start(), Start(), Start(), Start()};
      Total total = {kIdentity, 0};
      ForEachRun(
          terms, [&](ReduceDims::Place run, std::int64_t size) __attribute__((always_inline)) {
            for (std::int64_t first = 0; first < size; first += kBlock) {
              const std::int64_t count = std::min(kBlock, size - first);
              const Lane* values =
                  x.Read(start + run.offset + first * dim.stride, count, buffer, dim.stride);
              const auto index = [&](std::int64_t i) { return run.steps + (first + i) * dim.step; };
              const auto add = [&](Totals& chain, std::int64_t i) {
                chain = Add(chain, LoadWide(values + i), lanes + index(i));
              };
              std::int64_t i = 0;
              for (; i + kChains * kWidth <= count; i += kChains * kWidth) {
                Unroll<kChains>([&](int chain) {
                  // Widening fills the core's window before it has asked for enough lines.
                  if (chain * kWidth * sizeof(Lane) % kLineBytes == 0)
                    PrefetchNear(Advance(values + i + chain * kWidth, kLeadBytes));
                  add(chains[chain], i + chain * kWidth);
                });
              }
              for (; i + kWidth <= count; i += kWidth) add(chains[0], i);
              for (; i < count; ++i)
                total =
                    Reducer::Combine(total, {Reducer::Map(static_cast<Wide>(values[i])), index(i)});
            }
          });
      const Totals all = Reducer::Combine(Reducer::Combine(chains[0], chains[1]),
                                          Reducer::Combine(chains[2], chains[3]));
      for (int lane = 0; lane < kWidth; ++lane)
        total = Reducer::Combine(total, {all.value[lane], all.index[lane]});
      totals[result] = total;
    }
  }

  // Combining a vector's lanes would outlast a short row, so a square of rows' totals is
  // transposed.
  void AlongShortRows(const Elements<Lane>& x, const Group& group, Total* totals) const {
    const ReduceDims::Dim dim = reduction_.reduced.dims[0];
    const std::int64_t pitch = reduction_.kept.dims[0].stride;
    const auto lanes = FromLanes<LongVec>([&](int lane) { return lane * dim.step; });
    Lane buffers[kWidth][kShortRow];
    for (std::int64_t first = 0; first < group.size; first += kWidth) {
      const std::int64_t count = std::min<std::int64_t>(kWidth, group.size - first);
      const Lane* rows[kWidth];
      Totals chains[kWidth];
      Unroll<kWidth>([&](int k) __attribute__((always_inline)) {
        const std::int64_t row = first + std::min<std::int64_t>(k, count - 1);
        rows[k] = x.Read(group.place.offset + row * pitch, dim.size, buffers[k], dim.stride);
      });
      Unroll<kWidth>([&](int k) { chains[k] = Start(); });
      std::int64_t i = 0;
      for (; i + kWidth <= dim.size; i += kWidth) {
        Unroll<kWidth>([&](int k) __attribute__((always_inline)) {
          if (k * kWidth * sizeof(Lane) % kLineBytes == 0)
            PrefetchNear(Advance(rows[kWidth - 1] + (i + k) * kWidth, kLeadBytes));
          chains[k] = Add(chains[k], LoadWide(rows[k] + i), lanes + i * dim.step);
        });
      }
      Totals all = CombineEach(chains);
      for (; i < dim.size; ++i)
        all = Add(all, FromLanes<V>([&](int k) { return rows[k][i]; }), LongVec{} + i * dim.step);
      for (int k = 0; k < count; ++k) totals[first + k] = {all.value[k], all.index[k]};
    }
  }

  // Lane k of the result combines the lanes of chain k.
  PHI_INLINE static Totals CombineEach(const Totals (&chains)[kWidth]) {
    Square<double> values;
    Square<double> indices;
    Unroll<kWidth>([&](int k) {
      values[k] = std::bit_cast<DoubleVec>(chains[k].value);
      indices[k] = std::bit_cast<DoubleVec>(chains[k].index);
    });
    values.Transpose();
    indices.Transpose();
    const auto column = [&](int k) {
      return Totals{std::bit_cast<V>(values[k]), std::bit_cast<LongVec>(indices[k])};
    };
    Totals all = column(0);
    Unroll<kWidth - 1>([&](int k) { all = Reducer::Combine(all, column(k + 1)); });
    return all;
  }

  void Across(const Elements<Lane>& x, const Group& group, Range terms, Total* totals) const {
    const ReduceDims::Dim dim = reduction_.reduced.dims[0];
    const std::int64_t stride = reduction_.kept.dims[0].stride;
    const std::int64_t columns = plan_.fold * group.size;
    V values[kBlock / kWidth];
    LongVec indices[kBlock / kWidth];
    std::fill_n(values, CeilDiv(columns, kWidth), Start().value);
    std::fill_n(indices, CeilDiv(columns, kWidth), Start().index);
    Lane buffers[kChains][kBlock];
    // Adds `kRows` lines of `count` elements, so that the totals are read and written once for all.
    const auto add_lines = [&]<int kRows>(std::integral_constant<int, kRows>, ReduceDims::Place run,
                                          std::int64_t row, std::int64_t count) {
      const Lane* lines[kRows];
      for (int k = 0; k < kRows; ++k)
        lines[k] = x.Read(group.place.offset + run.offset + (row + k * plan_.fold) * dim.stride,
                          count, buffers[k], stride);
      const LongVec index = LongVec{} + (run.steps + row * dim.step);
      const std::int64_t step = plan_.fold * dim.step;
      const auto add = [&](std::int64_t i, const auto& load) __attribute__((always_inline)) {
        Totals sum = {values[i], indices[i]};
        Unroll<kRows>(
            [&](int k) { sum = Add(sum, load(lines[k] + i * kWidth), index + k * step); });
        values[i] = sum.value;
        if (Reducer::kLocates) indices[i] = sum.index;
      };
      const std::int64_t whole = count / kWidth;
      const std::int64_t ahead = kRows * plan_.fold * dim.stride;
      constexpr int kLine = kLineBytes / sizeof(Lane) / kWidth;
      const auto load = [](const Lane* from) { return LoadWide(from); };
      std::int64_t i = 0;
      for (; kRows > 1 && i + kLine <= whole; i += kLine) {
        Unroll<kRows>([&](int k) { PrefetchNear(lines[k] + i * kWidth + ahead); });
        Unroll<kLine>([&](int next) __attribute__((always_inline)) { add(i + next, load); });
      }
      for (; i < whole; ++i) add(i, load);
      if (count % kWidth == 0) return;
      add(whole, [&](const Lane* from) {
        V rest = Start().value;
        for (int lane = 0; lane < count % kWidth; ++lane) rest[lane] = from[lane];
        return rest;
      });
    };
    ForEachRun(terms, [&](ReduceDims::Place run, std::int64_t size) {
      std::int64_t row = 0;
      for (; row + kChains * plan_.fold <= size; row += kChains * plan_.fold)
        add_lines(std::integral_constant<int, kChains>(), run, row, columns);
      for (; row < size; row += plan_.fold)
        add_lines(std::integral_constant<int, 1>(), run, row,
                  std::min(plan_.fold, size - row) * group.size);
    });
    for (std::int64_t row = 0, i = 0; row < plan_.fold; ++row) {
      for (std::int64_t result = 0; result < group.size; ++result, ++i) {
        const Total column = {values[i / kWidth][i % kWidth],
                              indices[i / kWidth][i % kWidth] + row * dim.step};
        totals[result] = row == 0 ? column : Reducer::Combine(totals[result], column);
      }
    }
  }

  void Finish(const Group& group, const Total* totals, void* out) const {
    std::conditional_t<Reducer::kLocates, std::int64_t, Wide> results[kBlock];
    for (std::int64_t i = 0; i < group.size; ++i) {
      if constexpr (Reducer::kLocates) {
        results[i] = totals[i].index;
      } else {
        results[i] = totals[i].value;
        if (reduction_.divisor != 1) results[i] /= reduction_.divisor;
      }
    }
    const DType dtype = reduction_.output_dtype;
    WriteRun(results, group.size, dtype, Advance(out, group.place.steps * SizeOf(dtype)),
             reduction_.kept.dims[0].step);
  }

  Reduction reduction_;
  Schedule plan_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeReduction(const Problem& problem, Context& context) {
  const Reduction reduction(problem);
  const int threads = context.options().threads;
  return WithReducer(reduction.kind, [&]<class Reducer>(Reducer) -> std::shared_ptr<const Kernel> {
    if (ComputeDType(problem.dtype) == DType::kFloat32)
      return std::make_shared<Reduce<Reducer, float>>(reduction, threads);
    if (problem.dtype == DType::kFloat64)
      return std::make_shared<Reduce<Reducer, double>>(reduction, threads);
    return std::make_shared<Reduce<Reducer, std::int64_t>>(reduction, threads);
  });
}

}  // namespace phi::inline v1::cpu
