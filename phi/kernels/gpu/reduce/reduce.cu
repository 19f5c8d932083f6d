// The reduction engine: any reducer, over any axes, with a team of threads for each result.
//
// Loads are 16 bytes wide, along the reduced dim or across results. Where there are few results, a
// second launch combines their parts, so there are no atomics.
#include "phi/kernels/common/candidate.h"
#include "phi/kernels/common/reduce/reduction.h"
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

using Adjacent = TeamLayout::Adjacent;

struct ReduceData {
  Reduction reduction;
  const void* x;
  void* out;
  /// [parts, results].
  void* partials;
  std::int64_t parts;
};

template <class Value>
__device__ __noinline__ void StoreAs(DType dtype, void* out, std::int64_t index, Value value) {
  const auto store = [&](auto type) {
    static_cast<decltype(type)*>(out)[index] = Convert<decltype(type)>(value);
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
  __device__ static Total Combine(const Team& team, Total total) {
    return team.Combine(total, [](Total a, Total b) { return Reducer::Combine(a, b); });
  }

  __device__ static void Finish(const ReduceData& data, std::int64_t result, Total total) {
    const Reduction& reduction = data.reduction;
    const std::int64_t place = reduction.kept.Locate(result).steps;
    if constexpr (Reducer::kLocates) {
      StoreAs(reduction.output_dtype, data.out, place, total.index);
    } else if constexpr (std::integral<Lane>) {
      StoreAs(reduction.output_dtype, data.out, place, total.value);
    } else {
      StoreAs(reduction.output_dtype, data.out, place, total.value / reduction.divisor);
    }
  }

  // The second launch.
  __device__ static void Run(const Team& team, const TeamLayout& layout, const ReduceData& data) {
    Total total = Start();
    team.ForEach(
        [&](std::int64_t part) {
          return static_cast<const Total*>(data.partials)[part * layout.owners + team.owner()];
        },
        [&](std::int64_t /*part*/, Total more) { total = Reducer::Combine(total, more); });
    total = Combine(team, total);
    if (team.leads()) Finish(data, team.owner(), total);
  }
};

/// T is std::int64_t for every integer dtype. A load has `kTerms` terms of one result, or one term
/// of `kResults`.
template <class Reducer, class T, class Lane, int kTerms, int kResults>
struct Fold {
  using Sums = Totals<Reducer, Lane>;
  using Loaded = Pack<T, kTerms * kResults>;

  struct Fetched {
    Loaded elements;
    std::int64_t index;
  };

  __device__ static void Run(const Team& team, const TeamLayout& layout, const ReduceData& data) {
    const Reduction& reduction = data.reduction;
    const std::int64_t first = team.owner() * kResults;
    const std::int64_t start = reduction.kept.Locate(first).offset;
    typename Sums::Total totals[kResults];
#pragma unroll
    for (auto& total : totals) total = Sums::Start();
    team.ForEach(
        [&](std::int64_t term) -> Fetched {
          const ReduceDims::Place place = reduction.reduced.Locate(term * kTerms);
          if constexpr (std::integral<T>) {
            return {{{LoadInteger(reduction.input_dtype, data.x, start + place.offset)}},
                    place.steps};
          } else {
            return {LoadPack<Loaded>(static_cast<const T*>(data.x) + start + place.offset),
                    place.steps};
          }
        },
        [&](std::int64_t /*term*/, const Fetched& fetched) {
          const auto values = Widen(fetched.elements);
#pragma unroll
          for (int i = 0; i < kTerms * kResults; ++i) {
            const std::int64_t index = fetched.index + i % kTerms * reduction.reduced.dims[0].step;
            totals[i % kResults] =
                Reducer::Combine(totals[i % kResults], Sums::Of(values[i], index));
          }
        });
#pragma unroll
    for (int i = 0; i < kResults; ++i) {
      const auto total = Sums::Combine(team, totals[i]);
      if (!team.leads()) continue;
      if (layout.parts == 1) {
        Sums::Finish(data, first + i, total);
      } else {
        static_cast<typename Sums::Total*>(
            data.partials)[team.part() * reduction.kept.size + first + i] = total;
      }
    }
  }
};

class Reduce final : public Kernel {
 public:
  template <class Reducer, class T>
  Reduce(const Reduction& reduction, Reducer /*reducer*/, T /*element*/) : reduction_(reduction) {
    const ReduceDims::Dim& kept = reduction.kept.dims[0];
    const ReduceDims::Dim& reduced = reduction.reduced.dims[0];
    const bool across =
        reduced.size == 1 || (kept.stride != 0 && std::abs(kept.stride) < std::abs(reduced.stride));
    scalar_ = Plan<Reducer, T, 1, 1>(across);
    if constexpr (!std::integral<T>) {
      constexpr int kWidth = kVectorBytes / sizeof(T);
      if (!HasWholePacks(across ? kept : reduced, kWidth)) return;
      vector_ = across ? Plan<Reducer, T, 1, kWidth>(across) : Plan<Reducer, T, kWidth, 1>(across);
    }
  }

  std::size_t workspace_bytes() const override {
    return std::max(scalar_.bytes, vector_ ? vector_->bytes : 0);
  }

  void Run(const KernelArgs& args) const override {
    const Planned& planned =
        vector_ && IsAligned(args.inputs[0], kVectorBytes) ? *vector_ : scalar_;
    const ReduceData data{reduction_, args.inputs[0], args.outputs[0], args.workspace,
                          planned.fold.layout().parts};
    planned.fold(args.context.stream(), data);
    if (data.parts > 1) planned.finish(args.context.stream(), data);
  }

 private:
  static constexpr int kVectorBytes = 16;

  struct Planned {
    TeamLaunch<ReduceData> fold;
    TeamLaunch<ReduceData> finish;
    std::size_t bytes = 0;
  };

  bool HasWholePacks(const ReduceDims::Dim& inner, int width) const {
    int unaligned = 0;
    for (const ReduceDims* dims : {&reduction_.kept, &reduction_.reduced}) {
      for (const ReduceDims::Dim& dim : std::span(dims->dims, dims->rank))
        unaligned += dim.stride % width != 0 ? 1 : 0;
    }
    return inner.stride == 1 && inner.size % width == 0 && unaligned == 1;
  }

  template <class Reducer, class T, int kTerms, int kResults>
  Planned Plan(bool across) const {
    constexpr bool kSums = std::same_as<Reducer, reducers::Sum> && !std::integral<T>;
    using Lane = std::conditional_t<kSums, double, ComputeType<T>>;
    using Sums = Totals<Reducer, Lane>;
    const std::int64_t results = reduction_.kept.size;
    const TeamLayout layout(results / kResults, reduction_.reduced.size / kTerms,
                            across ? Adjacent::kOwners : Adjacent::kTerms, /*may_cut=*/true);
    Planned planned{{Fold<Reducer, T, Lane, kTerms, kResults>(), layout}};
    if (layout.parts == 1) return planned;
    planned.finish = {Sums(),
                      TeamLayout(results, layout.parts, Adjacent::kOwners, /*may_cut=*/false)};
    planned.bytes = layout.parts * results * sizeof(typename Sums::Total);
    return planned;
  }

  Reduction reduction_;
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
