// What the folds share: the ways to take a tap in, and the launch that tabulates each axis's taps.
#pragma once

#include "phi/kernels/common/reduce/reducers.h"
#include "phi/kernels/gpu/arch/lookahead.cuh"
#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/separable/kernels.h"

namespace phi::inline v1::gpu {

__device__ __forceinline__ float MaxOrNan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// Add takes in a term, which may be a fold of others, and which lies `place` pixels further on.
/// Append takes in one element, which lies after all those before it.
template <class Real>
struct WeightedSum {
  using Value = Real;
  static constexpr bool kLocates = false;

  __device__ static Value Start() { return 0; }
  __device__ static Value Of(Real element) { return element; }
  __device__ static Real ResultOf(Value total) { return total; }
  __device__ static Value Add(Value total, Value term, Real weight, int /*place*/) {
    return total + weight * term;
  }
  __device__ static Value Append(Value total, Real element, Real weight, int /*place*/) {
    return total + weight * element;
  }
};

template <class Real>
struct Maximum : WeightedSum<Real> {
  __device__ static Real Start() { return -INFINITY; }
  __device__ static Real Add(Real total, Real term, Real /*weight*/, int /*place*/) {
    if constexpr (std::same_as<Real, float>) {
      return MaxOrNan(total, term);
    } else {
      return term > total || isnan(term) ? term : total;
    }
  }
  __device__ static Real Append(Real total, Real element, Real weight, int place) {
    return Add(total, element, weight, place);
  }
};

template <class Real>
struct FirstMaximum {
  using Value = reducers::Partial<Real, std::int32_t>;
  static constexpr bool kLocates = true;

  __device__ static Value Start() { return {-INFINITY, INT32_MAX}; }
  __device__ static Value Of(Real element) { return {element, 0}; }
  __device__ static Real ResultOf(Value total) { return total.value; }
  __device__ static Value Add(Value total, Value term, Real /*weight*/, int place) {
    term.index = min(static_cast<unsigned>(term.index) + place, unsigned{INT32_MAX});
    return reducers::ArgExtreme<true>::Combine(total, term);
  }
  __device__ static Value Append(Value total, Real element, Real /*weight*/, int place) {
    const bool wins = (!(element <= total.value) & !isnan(total.value)) | (total.index > place);
    return {wins ? element : total.value, wins ? place : total.index};
  }
};

struct FoldOperands {
  template <class T>
  __device__ __forceinline__ void PrefetchSource() const {
    if (!problem.skips_rows)
      PrefetchAhead(source, planes * problem.source_pixels() * problem.channels * sizeof(T));
  }

  Separable problem;
  void* tables;
  const void* source;
  void* result;
  std::int32_t* mask;
  std::int64_t planes;
};

template <class Real>
__global__ void Tabulate(const __grid_constant__ FoldOperands operands) {
  AwaitPriorKernels();
  const std::int64_t entry = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (entry < operands.problem.entries()) operands.problem.Tabulate<Real>(operands.tables, entry);
}

/// With the taps in tables, no thread of a fold works out a position.
template <class Real>
class TabulatedKernel : public PlanesKernel {
 public:
  explicit TabulatedKernel(const Separable& problem)
      : problem_(problem),
        tabulate_(Tabulate<Real>, Grid(CeilDiv(problem.entries(), kWarpSize)), kWarpSize) {}

  std::int64_t workspace_bytes() const override { return problem_.table_bytes(); }
  void Prepare(Context& context, void* workspace) const override {
    tabulate_(context.stream(), {problem_, workspace});
  }

 protected:
  Separable problem_;

 private:
  Launch<FoldOperands> tabulate_;
};

/// An axis's table, for a planner.
inline std::vector<TapSpan> TableOf(const AxisTaps& axis) {
  std::vector<TapSpan> table(axis.table_bytes(sizeof(float)) / sizeof(TapSpan));
  for (std::int64_t entry = 0; entry < axis.entries(); ++entry)
    axis.Tabulate<float>(table.data(), entry);
  return table;
}
/// Planners take no longer axis, since they list its taps.
inline constexpr std::int64_t kLongestListedAxis = 1 << 14;

/// Returns `make(element, fold)`, for a fold in `Wide<T>`.
template <template <class> class Wide, class Make>
std::unique_ptr<const PlanesKernel> WithFold(const Separable& problem, bool locates,
                                             const Make& make) {
  return WithFloatType(problem.dtype, [&]<class T>(T) -> std::unique_ptr<const PlanesKernel> {
    if (locates) return make(T{}, FirstMaximum<Wide<T>>());
    return problem.takes_max ? make(T{}, Maximum<Wide<T>>()) : make(T{}, WeightedSum<Wide<T>>());
  });
}

}  // namespace phi::inline v1::gpu
