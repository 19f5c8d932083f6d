// Pooling, resampling and their gradients where windows are small.
//
// A thread walks down one column of the result. It folds each row of the source once, along the
// depth and the width, and keeps the last few of those in registers for the fold down the height.
#pragma once

#include "phi/core/arithmetic.h"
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

/// The maxima of two 16-bit floats at once, which need no widening.
template <class T>
struct PairMaximum {
  using Value = std::uint32_t;

  __device__ static Value Start() { return NarrowPair<T>(-INFINITY, -INFINITY); }
  __device__ static Value Add(Value total, Value term, float /*weight*/, int /*place*/) {
    using Pair = std::conditional_t<std::same_as<T, Float16>, __half2, __nv_bfloat162>;
    return BitCast<Value>(__hmax2_nan(BitCast<Pair>(total), BitCast<Pair>(term)));
  }
};

/// What a thread folds side by side.
template <class T, class Fold, int kWidth>
struct Totals {
  using Elements = Pack<T, kWidth>;
  static constexpr bool kInPairs = std::same_as<Fold, PairMaximum<T>>;
  static constexpr int kSize = kInPairs ? kWidth / 2 : kWidth;
  using Values = Pack<typename Fold::Value, kSize>;

  __device__ __forceinline__ Totals() {
#pragma unroll
    for (auto& value : values.elements) value = Fold::Start();
  }

  __device__ __forceinline__ void Add(const Values& terms, float weight) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = Fold::Add(values[i], terms[i], weight, 0);
  }
  __device__ __forceinline__ void Add(const Elements& terms, float weight) requires kIsHalf<T> {
    if constexpr (kInPairs) {
      Add(BitCast<Values>(terms), weight);
    } else {
      // A few planes' elements were loaded one by one.
      Add(kWidth == kPlanes ? StaticCast<float>(terms) : Widen(terms), weight);
    }
  }

  __device__ __forceinline__ Elements elements() const {
    if constexpr (kInPairs) {
      return BitCast<Elements>(values);
    } else {
      return Narrow<T>(values);
    }
  }

  Values values;
};

/// `add_row(totals, z, row, weight)` folds a row of one of the source's slices along the width.
/// `store` gets the Elements of each row of results in turn.
template <class Own, bool kIsDeep, int kTaps, class AddRow, class Store>
__device__ __forceinline__ void WalkDown(const TapList<float>& deep, const RowStep* steps, int rows,
                                         const AddRow& add_row, const Store& store) {
  // The folds of the source's last few rows, from the newest.
  Own window[kTaps];
#pragma unroll 1
  for (const RowStep* next = steps; next != steps + rows; ++next) {
    const RowStep step = *next;
#pragma unroll 1
    for (int row = step.first; row < step.end; ++row) {
#pragma unroll
      for (int age = kTaps - 1; age > 0; --age) window[age] = window[age - 1];
      window[0] = {};
      if (!kIsDeep) add_row(window[0], 0, row, 1);
#pragma unroll 1
      for (int z = 0; kIsDeep && z < deep.count; ++z) add_row(window[0], z, row, deep[z].weight);
    }
    Own totals;
#pragma unroll
    for (int age = kTaps - 1; age >= 0; --age) {
      if ((step.taps >> age & 1) != 0) totals.Add(window[age].values, step.weights[age]);
    }
    store(totals.elements());
  }
}

/// The taps along the width of one of the result's columns.
template <bool kIsDeep, int kTaps>
struct ColumnTaps {
  __device__ __forceinline__ ColumnTaps(const FoldOperands& operands, const TapList<float>& deep,
                                        int column) {
    const TapList<float> across = operands.problem.ListOf<float>(operands.tables, 2, column);
    first = across.first;
    count = deep.count > 0 ? across.count : 0;
    // Unless it is deep, a result has one slice of the source at most.
    const float only = !kIsDeep && deep.count > 0 ? deep[0].weight : 1;
#pragma unroll
    for (int x = 0; x < kTaps; ++x) weights[x] = x < count ? across[x].weight * only : 0;
  }

  /// `tap_at` gives the bits of a tap's Elements.
  template <class Own, class TapAt>
  __device__ __forceinline__ void AddTo(Own& totals, float weight, const TapAt& tap_at) const {
    decltype(tap_at(0)) loaded[kTaps];
#pragma unroll
    for (int x = 0; x < kTaps; ++x) {
      if (x < count) loaded[x] = tap_at(x);
    }
#pragma unroll
    for (int x = 0; x < kTaps; ++x) {
      if (x < count) totals.Add(BitCast<typename Own::Elements>(loaded[x]), weight * weights[x]);
    }
  }

  int first;
  int count;
  float weights[kTaps];
};

/// The most rows that the window must hold, and so the most taps, for any result of the axis.
inline std::int64_t WindowOf(const AxisTaps& axis) {
  const std::vector<TapSpan> table = TableOf(axis);
  std::int64_t most = 1;
  std::int64_t end = 0;
  for (std::int64_t result = 0; result < axis.results(); ++result) {
    const auto [first, count] = table[result];
    end = std::max<std::int64_t>(end, first + count);
    if (count > 0) most = std::max(most, end - first);
  }
  return most;
}

inline bool IsDeep(const Separable& problem) { return problem.axes[0].max_taps() > 1; }

/// The taps that a walk needs, or 0 if none takes the problem. Its tensors have 32-bit offsets.
inline std::int64_t TapsOf(const Separable& problem) {
  const auto& [z, y, x] = problem.axes;
  const auto is_short = [&](const AxisTaps& axis) {
    return axis.MeanTaps() <= kMaxTaps + 1 && axis.entries() <= kLongestListedAxis;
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
    if constexpr (std::same_as<Fold, WeightedSum<float>>) {
      if (taps == 4) return Kernels::template Of<T, Fold, 4>();
    }
    return taps <= 2   ? Kernels::template Of<T, Fold, 2>()
           : taps == 3 ? Kernels::template Of<T, Fold, 3>()
                       : Kernels::template Of<T, Fold, kMaxTaps>();
  };
  const auto with_fold = [&]<class T>(T element) {
    return problem.takes_max
               ? with_taps(element,
                           std::conditional_t<kIsHalf<T>, PairMaximum<T>, Maximum<float>>())
               : with_taps(element, WeightedSum<float>());
  };
  return WithNarrowFloatType(problem.dtype, with_fold);
}

}  // namespace phi::inline v1::gpu::sliding
