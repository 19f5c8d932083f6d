// The reduction engine: any reducer, over any axes, with a team of threads for each result.
//
// Loads are 16 bytes wide, along the reduced dim or across results. Where there are few results, a
// second launch combines their parts, so there are no atomics.
#include <numeric>

#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/reduce/reduction.h"
#include "phi/kernels/gpu/reduce/column_sums.h"
#include "phi/kernels/gpu/reduce/row_reduction.h"
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

using Adjacent = TeamLayout::Adjacent;

/// Dims that take no division to locate a position in, if it fits in 32 bits.
class FastDims : public ReduceDims {
 public:
  explicit FastDims(const ReduceDims& plain) : ReduceDims(plain) {
    for (int i = 0; i < rank; ++i)
      divisors_[i] = Divisor(std::clamp<std::int64_t>(dims[i].size, 1, INT32_MAX));
  }

  __device__ __forceinline__ Place Locate(std::int64_t position) const {
    return LocateWith(position, [&](std::int64_t index, int dim) {
      return size <= INT32_MAX ? divisors_[dim].Divide(static_cast<int>(index))
                               : index / dims[dim].size;
    });
  }

 private:
  Divisor divisors_[kMaxRank];
};

struct ReduceData {
  ReduceData(const Reduction& reduction, std::int64_t part_count)
      : input_dtype(reduction.input_dtype),
        output_dtype(reduction.output_dtype),
        divisor(reduction.divisor),
        kept(reduction.kept),
        reduced(reduction.reduced),
        parts(part_count) {}

  DType input_dtype;
  DType output_dtype;
  double divisor;
  FastDims kept;
  FastDims reduced;
  std::int64_t parts;
  const void* x = nullptr;
  void* out = nullptr;
  /// [parts, results].
  void* partials = nullptr;
};

template <class Value, int kCount>
__device__ __noinline__ void StoreAs(DType dtype, void* out, std::int64_t first, std::int64_t step,
                                     Pack<Value, kCount> values) {
  const auto store = [&]<class T>(T) {
    T* const to = static_cast<T*>(out) + first;
    Pack<T, kCount> results;
#pragma unroll
    for (int i = 0; i < kCount; ++i) results[i] = Convert<T>(values[i]);
    if (step == 1 && reinterpret_cast<std::uintptr_t>(to) % sizeof(Word<sizeof(results)>) == 0)
      return StorePack(to, results);
#pragma unroll
    for (int i = 0; i < kCount; ++i) to[i * step] = results[i];
  };
  if (dtype == DType::kFloat32) return store(float{});
  if (dtype == DType::kFloat16) return store(Float16{});
  if (dtype == DType::kBFloat16) return store(BFloat16{});
  if (dtype == DType::kFloat64) return store(double{});
  if (dtype == DType::kInt64) return store(std::int64_t{});
  if (dtype == DType::kInt32) return store(std::int32_t{});
  dtype == DType::kInt16 ? store(std::int16_t{}) : store(std::uint8_t{});
}

template <class Reducer, class Lane>
struct Totals {
  struct Bare {
    Lane value;
  };
  using Total = std::conditional_t<Reducer::kLocates, reducers::Partial<Lane, std::int64_t>, Bare>;

  __device__ static Total Of(Lane value, std::int64_t index) {
    if constexpr (Reducer::kLocates) {
      return {value, index};
    } else {
      return {Reducer::Map(value)};
    }
  }
  __device__ static Total Start() { return Of(Reducer::template kIdentity<Lane>, 0); }

  /// Of neighbours along the innermost dim that is kept.
  template <int kCount>
  __device__ static void Finish(const ReduceData& data, std::int64_t first,
                                const Pack<Total, kCount>& totals) {
    const auto result_of = [&](const Total& total) {
      if constexpr (Reducer::kLocates) {
        return total.index;
      } else if constexpr (std::integral<Lane>) {
        return total.value;
      } else {
        return data.divisor == 1 ? total.value : total.value / data.divisor;
      }
    };
    Pack<decltype(result_of(totals[0])), kCount> results;
#pragma unroll
    for (int i = 0; i < kCount; ++i) results[i] = result_of(totals[i]);
    StoreAs(data.output_dtype, data.out, data.kept.Locate(first).steps, data.kept.dims[0].step,
            results);
  }

  // The second launch.
  __device__ static void Run(const Team& team, const TeamLayout& layout, const ReduceData& data) {
    Total total = Start();
    team.ForEach(
        [&](std::int64_t part) {
          return static_cast<const Total*>(data.partials)[part * layout.owners + team.owner()];
        },
        [&](std::int64_t /*part*/, Total more) { total = Reducer::Combine(total, more); });
    total = team.Combine(total, [](Total a, Total b) { return Reducer::Combine(a, b); });
    if (team.leads()) Finish(data, team.owner(), Pack<Total, 1>{total});
  }
};

/// T is std::int64_t for every integer dtype. A load has `kTerms` terms of one result, or one term
/// of `kResults`.
template <class Reducer, class T, class Lane, int kTerms, int kResults>
struct Fold {
  using Sums = Totals<Reducer, Lane>;
  using Loaded = Pack<T, kTerms * kResults>;

  struct Fetched {
    Word<sizeof(Loaded)> elements;
    std::int64_t index;
  };

  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/,
                             const ReduceData& data) {
    const std::int64_t first = team.owner() * kResults;
    const std::int64_t start = data.kept.Locate(first).offset;
    Pack<typename Sums::Total, kResults> totals;
#pragma unroll
    for (auto& total : totals.elements) total = Sums::Start();
    team.ForEach(
        [&](std::int64_t term) -> Fetched {
          const ReduceDims::Place place = data.reduced.Locate(term * kTerms);
          if constexpr (std::integral<T>) {
            return {BitCast<Word<sizeof(Loaded)>>(
                        LoadInteger(data.input_dtype, data.x, start + place.offset)),
                    place.steps};
          } else {
            return {LoadPack<Word<sizeof(Loaded)>>(static_cast<const T*>(data.x) + start +
                                                   place.offset),
                    place.steps};
          }
        },
        [&](std::int64_t /*term*/, const Fetched& fetched) {
          const auto values = Widen(BitCast<Loaded>(fetched.elements));
#pragma unroll
          for (int i = 0; i < kTerms * kResults; ++i) {
            const std::int64_t index = fetched.index + i % kTerms * data.reduced.dims[0].step;
            totals[i % kResults] =
                Reducer::Combine(totals[i % kResults], Sums::Of(values[i], index));
          }
        });
    totals = team.CombineEach(totals, [](auto a, auto b) { return Reducer::Combine(a, b); });
    if (!team.leads()) return;
    if (data.parts == 1) return Sums::Finish(data, first, totals);
    auto* const partials =
        static_cast<typename Sums::Total*>(data.partials) + team.part() * data.kept.size + first;
#pragma unroll
    for (int i = 0; i < kResults; ++i) partials[i] = totals[i];
  }
};

class Reduce final : public Kernel {
 public:
  template <class Reducer, class T>
  Reduce(const Reduction& reduction, Reducer /*reducer*/, T /*element*/)
      : reduction_(reduction),
        rows_(RowReduction::Of(reduction)),
        columns_(ColumnSums::Of(reduction)),
        scalar_(Plan<Reducer, T, 1, 1>(reduction, GoesAcross(reduction))) {
    if constexpr (!std::integral<T>) {
      constexpr int kWidth = kVecBytes / sizeof(T);
      const bool across = GoesAcross(reduction);
      const Reduction folded =
          across && !Reducer::kLocates ? Widened(reduction, kWidth) : reduction;
      if (!HasWholePacks(folded, across, kWidth)) return;
      vector_ = across ? Plan<Reducer, T, 1, kWidth>(folded, across)
                       : Plan<Reducer, T, kWidth, 1>(folded, across);
    }
  }

  std::size_t workspace_bytes() const override {
    return std::max(scalar_.bytes, vector_ ? vector_->bytes : 0);
  }

  void Run(const KernelArgs& args) const override {
    if (rows_) return rows_->Run(args.context.stream(), args.inputs[0], args.outputs[0]);
    const bool is_aligned = IsAligned(args.inputs[0], kVecBytes);
    if (columns_ && is_aligned)
      return columns_->Run(args.context.stream(), args.inputs[0], args.outputs[0]);
    const Planned& planned = vector_ && is_aligned ? *vector_ : scalar_;
    const auto launch = [&](const TeamLaunch<ReduceData>& kernel, ReduceData data) {
      data.x = args.inputs[0];
      data.out = args.outputs[0];
      data.partials = args.workspace;
      kernel(args.context.stream(), data);
    };
    launch(planned.fold, planned.folded);
    if (planned.folded.parts > 1) launch(planned.finish, planned.whole);
  }

 private:
  struct Planned {
    ReduceData folded;
    TeamLaunch<ReduceData> fold;
    ReduceData whole;
    TeamLaunch<ReduceData> finish = {};
    std::size_t bytes = 0;
  };

  // Whether neighbours in memory belong to different results.
  static bool GoesAcross(const Reduction& reduction) {
    const ReduceDims::Dim& kept = reduction.kept.dims[0];
    const ReduceDims::Dim& reduced = reduction.reduced.dims[0];
    return reduced.size == 1 ||
           (kept.stride != 0 && std::abs(kept.stride) < std::abs(reduced.stride));
  }

  // Results that make no whole packs, such as three colours, take in their next few terms as more
  // results. The second launch then combines those as it does any parts.
  static Reduction Widened(Reduction reduction, int width) {
    ReduceDims::Dim& kept = reduction.kept.dims[0];
    ReduceDims::Dim& reduced = reduction.reduced.dims[0];
    const std::int64_t factor = width / std::gcd(kept.size, width);
    if (reduction.kept.rank > 1 || reduced.stride != kept.size || reduced.size % factor != 0)
      return reduction;
    reduction.kept.size = kept.size *= factor;
    reduction.reduced.size /= factor;
    reduced = {reduced.size / factor, reduced.stride * factor, 0};
    return reduction;
  }

  static bool HasWholePacks(const Reduction& reduction, bool across, int width) {
    const ReduceDims::Dim& inner = (across ? reduction.kept : reduction.reduced).dims[0];
    int unaligned = 0;
    for (const ReduceDims* dims : {&reduction.kept, &reduction.reduced}) {
      for (const ReduceDims::Dim& dim : std::span(dims->dims, dims->rank))
        unaligned += dim.stride % width != 0 ? 1 : 0;
    }
    return inner.stride == 1 && inner.size % width == 0 && unaligned == 1;
  }

  template <class Reducer, class T, int kTerms, int kResults>
  Planned Plan(const Reduction& folded, bool across) const {
    constexpr bool kSums = std::same_as<Reducer, reducers::Sum> && !std::integral<T>;
    using Lane = std::conditional_t<kSums, double, ComputeType<T>>;
    using Sums = Totals<Reducer, Lane>;
    const std::int64_t results = reduction_.kept.size;
    const TeamLayout layout(folded.kept.size / kResults, folded.reduced.size / kTerms,
                            across ? Adjacent::kOwners : Adjacent::kTerms, /*may_cut=*/true);
    const std::int64_t parts = layout.parts * (folded.kept.size / results);
    Planned planned{
        {folded, parts}, {Fold<Reducer, T, Lane, kTerms, kResults>(), layout}, {reduction_, parts}};
    if (parts == 1) return planned;
    // The parts are few enough that it pays to share them widely, and not to coalesce them.
    planned.finish = {Sums(), TeamLayout(results, parts, Adjacent::kTerms, /*may_cut=*/false)};
    planned.bytes = parts * results * sizeof(typename Sums::Total);
    return planned;
  }

  Reduction reduction_;
  std::optional<RowReduction> rows_;
  std::optional<ColumnSums> columns_;
  Planned scalar_;
  std::optional<Planned> vector_;
};

std::shared_ptr<const Kernel> MakeReduction(const Problem& problem, Context& /*context*/) {
  const Reduction reduction(problem);
  return WithReducer(reduction.kind, [&](auto reducer) {
    const auto make = [&](auto element) -> std::shared_ptr<const Kernel> {
      return std::make_shared<Reduce>(reduction, reducer, element);
    };
    return KindOf(problem.dtype) == DTypeKind::kFloat ? WithFloatType(problem.dtype, make)
                                                      : make(std::int64_t{});
  });
}

}  // namespace

void RegisterReduceKernels(Registry& registry) {
  AddCandidates(registry, Backend::kGpu, "teams", kReductionOps, kOrderedDTypes, MakeReduction);
  AddCandidates(registry, Backend::kGpu, "teams", {"mean"}, kFloatDTypes, MakeReduction);
}

}  // namespace phi::inline v1::gpu
