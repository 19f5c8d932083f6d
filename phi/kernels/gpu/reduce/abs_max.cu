// The largest magnitude at each index of one axis or in a whole tensor, and rows that are quantized
// by theirs.
#include "phi/core/cuda/cuda.h"
#include "phi/infermeta/quantize.h"
#include "phi/kernels/gpu/arch/int8_rounding.cuh"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

/// Without their signs, floats are in the order of their bits, and NaN is last.
template <class Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, unsigned, unsigned long long>;

template <class RowReducer, class Pass>
__device__ __forceinline__ auto LargestOf(const RowReducer& reducer, const Pass& pass) {
  using Bits = BitsOf<typename RowReducer::Real>;
  Bits most = 0;
  pass([&](auto, const typename RowReducer::Values& values) {
#pragma unroll
    for (const auto value : values.elements) most = max(most, BitCast<Bits>(value) & ~Bits{0} >> 1);
  });
  return reducer.Combine(most, [](Bits a, Bits b) { return max(a, b); });
}

/// Long rows are cut into parts.
template <class T>
struct AbsMaxOfRow {
  static constexpr bool kTakesParts = true;
  static constexpr bool kTakesRaggedRows = true;
  static constexpr bool kTakesShortRows = false;
  using Bits = BitsOf<ComputeType<T>>;

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(x);
  }

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    const Bits most = LargestOf(reducer, reducer.ReadTensor(x, /*filler=*/0));
    if (!reducer.leads()) return;
    if (shares_results) {
      atomicMax(out + reducer.row() % results, most);
    } else {
      out[reducer.row()] = most;
    }
  }

  const T* x;
  Bits* out;
  std::int64_t results;
  bool shares_results;
};

template <class T>
class AbsMax final : public Kernel {
 public:
  explicit AbsMax(const Problem& problem) : view_(AbsMaxView(problem)) {
    if (view_.elements() > 0)
      launch_.emplace(view_.inner == 1 ? AxisView{1, view_.outer, view_.size}
                                       : AxisView{view_.outer * view_.size, view_.inner, 1});
  }

  void Run(const KernelArgs& args) const override {
    using Bits = typename AbsMaxOfRow<T>::Bits;
    const auto* x = static_cast<const T*>(args.inputs[0]);
    auto* out = static_cast<Bits*>(args.outputs[0]);
    const bool starts_at_zero =
        !launch_ || launch_->CutsRows({x}) || (view_.inner > 1 && view_.outer > 1);
    if (starts_at_zero) cuda::Fill(out, 0, view_.size * sizeof(Bits), args.context.stream());
    if (launch_) (*launch_)(args.context.stream(), {x, out, view_.size, starts_at_zero}, {x});
  }

 private:
  AxisView view_;
  std::optional<RowLaunch<T, AbsMaxOfRow<T>>> launch_;
};

template <class T>
struct QuantizedRow : WholeRowOp<T> {
  using Real = ComputeType<T>;

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    const auto pass = reducer.ReadTensor(this->x, /*filler=*/0);
    const auto most = BitCast<Real>(LargestOf(reducer, pass));
    if (scale != nullptr && reducer.leads()) scale[reducer.row()] = most;
    if (y == nullptr) return;
    pass([&](auto column, typename RowReducer::Values& values) {
#pragma unroll
      for (Real& value : values.elements) value = functors::StepsOf<Real>(value, most, INT8_MAX);
      StorePack(y + reducer.OffsetOf(column),
                RoundToInt8(values, ties_away ? -INT8_MAX : INT8_MIN, INT8_MAX, ties_away));
    });
  }

  std::int8_t* y;
  Real* scale;
  bool ties_away;
};

template <class T>
class QuantizeRows final : public Kernel {
 public:
  explicit QuantizeRows(const Problem& problem)
      : ties_away_(RoundsTiesAway(problem.attributes)),
        launch_(LastAxisView(problem.inputs[0].shape)) {}

  void Run(const KernelArgs& args) const override {
    const QuantizedRow<T> op{{static_cast<const T*>(args.inputs[0])},
                             static_cast<std::int8_t*>(args.outputs[0]),
                             static_cast<ComputeType<T>*>(args.outputs[1]),
                             ties_away_};
    launch_(args.context.stream(), op, {op.x, op.y});
  }

 private:
  bool ties_away_;
  RowLaunch<T, QuantizedRow<T>> launch_;
};

}  // namespace

void RegisterAbsMaxKernels(Registry& registry) {
  AddRowReducerCandidate<AbsMax>(registry, {"abs_max"});
  AddRowReducerCandidate<QuantizeRows>(registry, {"quantize_rows"});
}

}  // namespace phi::inline v1::gpu
