// Pooling, resampling and their gradients where windows are small.
//
// A thread walks down one column of the result. It folds each row of the source once, along the
// depth and the width, and keeps the last few of those in registers for the fold down the height.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/arch/narrow_floats.h"
#include "phi/kernels/gpu/separable/fold.cuh"

namespace phi::inline v1::gpu::sliding {

inline constexpr int kMaxTaps = 5;
/// That a thread takes, if the channels lie first.
inline constexpr int kPlanes = 4;

/// What a row of the result takes: the source's rows that enter the window, and a weight for each
/// that is then in it, from the newest. A bit of `taps` says whether that one counts.
struct alignas(kVecBytes) RowStep {
  int first;
  int end;
  unsigned taps;
  float weights[kMaxTaps];
};

/// For the first warp, and up to as many rows as it has lanes.
__device__ __forceinline__ void ListSteps(const FoldOperands& operands, int first_row, int rows,
                                          RowStep* steps) {
  const int lane = threadIdx.x;
  const TapList<float> down =
      operands.problem.ListOf<float>(operands.tables, 1, first_row + min(lane, rows - 1));
  // Taps of weight 0 are left out, so a later row's taps may start or end earlier.
  RowStep step = {.first = down.count > 0 ? down.first : INT32_MAX, .end = down.first + down.count};
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    step.first = min(step.first, __shfl_down_sync(~0U, step.first, distance));
    step.end = max(step.end, __shfl_up_sync(~0U, step.end, distance));
  }
  const int before = __shfl_up_sync(~0U, step.end, 1);
  step.first = max(step.first, lane > 0 ? before : 0);
#pragma unroll
  for (int age = 0; age < kMaxTaps; ++age) {
    const int tap = step.end - 1 - age - down.first;
    if (tap < 0 || tap >= down.count) continue;
    step.taps |= 1U << age;
    step.weights[age] = down[tap].weight;
  }
  steps[lane] = step;
}

/// A thread's column, in `kWidth` channels or planes.
template <class Fold, bool kIsDeep, int kTaps, int kWidth>
class Column {
 public:
  using Values = Pack<float, kWidth>;

  __device__ __forceinline__ Column(const FoldOperands& operands, int slice, int column)
      : deep(operands.problem.ListOf<float>(operands.tables, 0, slice)),
        across(operands.problem.ListOf<float>(operands.tables, 2, column)) {
    // Unless it is deep, a result has one slice of the source at most.
    const float only = !kIsDeep && deep.count > 0 ? deep[0].weight : 1;
    if (deep.count == 0) across.count = 0;
#pragma unroll
    for (int x = 0; x < kTaps; ++x) weights_[x] = x < across.count ? across[x].weight * only : 0;
  }

  /// `fetch(z, row)` gives a function from a tap along the width to its elements, as they lie, and
  /// `decode` makes Values of those. `store` gets each row of results in turn.
  template <class Fetch, class Decode, class Store>
  __device__ __forceinline__ void Walk(const RowStep* steps, int rows, const Fetch& fetch,
                                       const Decode& decode, const Store& store) const {
    const auto add_row = [&](Values& totals, int z, int row, float weight) {
      const auto tap_at = fetch(z, row);
      decltype(tap_at(0)) loaded[kTaps];
#pragma unroll
      for (int x = 0; x < kTaps; ++x) {
        if (x < across.count) loaded[x] = tap_at(x);
      }
#pragma unroll
      for (int x = 0; x < kTaps; ++x) {
        if (x < across.count) Add(totals, decode(loaded[x]), weight * weights_[x]);
      }
    };
    // The folds of the source's last few rows, from the newest.
    Values window[kTaps] = {};
#pragma unroll 1
    for (const RowStep* next = steps; next != steps + rows; ++next) {
      const RowStep step = *next;
#pragma unroll 1
      for (int row = step.first; row < step.end; ++row) {
#pragma unroll
        for (int age = kTaps - 1; age > 0; --age) window[age] = window[age - 1];
        window[0] = Start();
        if (!kIsDeep) add_row(window[0], 0, row, 1);
#pragma unroll 1
        for (int z = 0; kIsDeep && z < deep.count; ++z) add_row(window[0], z, row, deep[z].weight);
      }
      Values totals = Start();
#pragma unroll
      for (int age = kTaps - 1; age >= 0; --age) {
        if ((step.taps >> age & 1) != 0) Add(totals, window[age], step.weights[age]);
      }
      store(totals);
    }
  }

  TapList<float> deep;
  TapList<float> across;

 private:
  __device__ __forceinline__ static Values Start() {
    Values totals;
#pragma unroll
    for (float& total : totals.elements) total = Fold::Start();
    return totals;
  }
  __device__ __forceinline__ static void Add(Values& totals, const Values& terms, float weight) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] = Fold::Add(totals[i], terms[i], weight, 0);
  }

  float weights_[kTaps];
};

/// The most rows that the window must hold, and so the most taps, for any result of the axis.
inline std::int64_t WindowOf(const AxisTaps& axis) {
  std::vector<TapSpan> table(axis.table_bytes(sizeof(float)) / sizeof(TapSpan));
  std::int64_t most = 1;
  std::int64_t end = 0;
  for (std::int64_t result = 0; result < axis.results(); ++result) {
    axis.Tabulate<float>(table.data(), result);
    const auto [first, count] = table[result];
    end = std::max<std::int64_t>(end, first + count);
    if (count > 0) most = std::max(most, end - first);
  }
  return most;
}

inline bool IsDeep(const Separable& problem) { return problem.axes[0].max_taps() > 1; }

/// The taps that a Column needs, or 0 if none takes the problem. Its tensors have 32-bit offsets.
inline std::int64_t TapsOf(const Separable& problem) {
  // The planner lists the taps of a row and of a column.
  constexpr std::int64_t kLongestAxis = 1 << 14;
  const auto& [z, y, x] = problem.axes;
  const auto is_short = [&](const AxisTaps& axis) {
    return axis.MeanTaps() <= kMaxTaps + 1 && axis.entries() <= kLongestAxis;
  };
  const double elements = Times(problem.planes + kPlanes, problem.channels,
                                std::max(problem.source_pixels(), problem.result_pixels()));
  if (problem.dtype == DType::kFloat64 || x.step() != 1 || y.step() != 1 ||
      elements > INT32_MAX / 2 || !std::ranges::all_of(problem.axes, is_short))
    return 0;
  const std::int64_t taps = std::max(WindowOf(y), WindowOf(x));
  return taps <= kMaxTaps ? taps : 0;
}

/// `Kernels::Of<T, Fold, kTaps>()`, for a problem that has so many taps.
template <class Kernels>
auto FunctionFor(const Separable& problem, std::int64_t taps) {
  const auto with_taps = [&]<class T, class Fold>(T, Fold) {
    return taps <= 2   ? Kernels::template Of<T, Fold, 2>()
           : taps == 3 ? Kernels::template Of<T, Fold, 3>()
                       : Kernels::template Of<T, Fold, kMaxTaps>();
  };
  const auto with_fold = [&](auto element) {
    return problem.takes_max ? with_taps(element, Maximum<float>())
                             : with_taps(element, WeightedSum<float>());
  };
  return WithNarrowFloatType(problem.dtype, with_fold);
}

}  // namespace phi::inline v1::gpu::sliding
