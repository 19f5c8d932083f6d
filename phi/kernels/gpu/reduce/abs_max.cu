// The largest magnitude at each index of one axis, or in a whole tensor. Long rows are cut into
// parts.
#include "phi/core/cuda/cuda.h"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class T>
struct AbsMaxOfRow {
  static constexpr bool kTakesParts = true;
  static constexpr bool kTakesRaggedRows = true;
  static constexpr bool kTakesShortRows = false;
  using Real = ComputeType<T>;
  /// Without their signs, floats are in the order of their bits, and NaN is last.
  using Bits = std::conditional_t<sizeof(Real) == 4, unsigned, unsigned long long>;

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(x);
  }

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    Bits most = 0;
    reducer.ReadTensor(x, /*filler=*/0)([&](auto, const typename RowReducer::Values& values) {
#pragma unroll
      for (const Real value : values.elements)
        most = max(most, BitCast<Bits>(value) & ~Bits{0} >> 1);
    });
    most = reducer.Combine(most, [](Bits a, Bits b) { return max(a, b); });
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

}  // namespace

void RegisterAbsMaxKernels(Registry& registry) {
  AddRowReducerCandidate<AbsMax>(registry, {"abs_max"});
}

}  // namespace phi::inline v1::gpu
