// Softmax along any axis, in one pass over memory: a team of threads holds a row in registers.
#include "phi/kernels/common/norm/softmax.h"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class T>
struct SoftmaxOfRow {
  static constexpr bool kTakesParts = false;
  static constexpr bool kTakesRaggedRows = true;
  static constexpr bool kTakesShortRows = true;

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(x);
  }

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    using Real = typename RowReducer::Real;
    using Values = typename RowReducer::Values;
    const auto pass = reducer.ReadTensor(x, /*filler=*/-INFINITY);

    // A NaN is passed over, since it reaches every result through the sum.
    Real most = -INFINITY;
    pass([&](auto, const Values& values) {
#pragma unroll
      for (const Real value : values.elements) most = fmax(most, value);
    });
    most = reducer.Combine(most, [](Real a, Real b) { return fmax(a, b); });

    typename RowReducer::Total share = 0;
    pass([&](auto, Values& values) {
      Real sum = 0;
#pragma unroll
      for (Real& value : values.elements) sum += value = std::exp(value - most);
      share += sum;
    });
    const Real factor = 1 / reducer.Sum(share);

    pass([&](auto column, Values& values) {
#pragma unroll
      for (Real& value : values.elements)
        value = (RowReducer::kHolds ? value : std::exp(value - most)) * factor;
      reducer.Write(out, column, values);
    });
  }

  const T* x;
  T* out;
};

template <class T>
class Softmax final : public Kernel {
 public:
  explicit Softmax(const Problem& problem) : launch_(SoftmaxProblem(problem).view) {}

  void Run(const KernelArgs& args) const override {
    const SoftmaxOfRow<T> op{static_cast<const T*>(args.inputs[0]),
                             static_cast<T*>(args.outputs[0])};
    launch_(args.context.stream(), op, {op.x, op.out});
  }

 private:
  RowLaunch<T, SoftmaxOfRow<T>> launch_;
};

}  // namespace

void RegisterSoftmaxKernels(Registry& registry) {
  AddRowReducerCandidate<Softmax>(registry, {"softmax"});
}

}  // namespace phi::inline v1::gpu
