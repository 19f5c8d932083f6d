#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class T>
struct SoftmaxOfRow {
  static constexpr bool kTakesParts = false;
  static constexpr bool kTakesRaggedRows = true;

  template <class Team>
  __device__ __forceinline__ void Prefetch(const Team& team) const {
    team.Prefetch(x);
  }

  template <class Team>
  __device__ __forceinline__ void operator()(Team& team) const {
    using Real = typename Team::Real;
    using Values = typename Team::Values;
    const auto pass = team.ReadTensor(x, /*filler=*/-INFINITY);

    // A NaN is passed over, since it reaches every result through the sum.
    Real most = -INFINITY;
    pass([&](auto, const Values& values) {
#pragma unroll
      for (const Real value : values.elements) most = fmax(most, value);
    });
    most = team.Combine(most, [](Real a, Real b) { return fmax(a, b); });

    typename Team::Total share = 0;
    pass([&](auto, Values& values) {
      Real sum = 0;
#pragma unroll
      for (Real& value : values.elements) sum += value = std::exp(value - most);
      share += sum;
    });
    const Real factor = 1 / team.Sum(share);

    pass([&](auto column, Values& values) {
#pragma unroll
      for (Real& value : values.elements)
        value = (Team::kHolds ? value : std::exp(value - most)) * factor;
      team.Write(out, column, values);
    });
  }

  const T* x;
  T* out;
};

template <class T>
class Softmax final : public Kernel {
 public:
  explicit Softmax(const Problem& problem) : launch_(SoftmaxView(problem)) {}

  void Run(const KernelArgs& args) const override {
    const SoftmaxOfRow<T> op{static_cast<const T*>(args.inputs[0]),
                             static_cast<T*>(args.outputs[0])};
    launch_(args.context.stream(), op, {op.x, op.out});
  }

 private:
  TeamLaunch<T, SoftmaxOfRow<T>> launch_;
};

}  // namespace

void RegisterSoftmaxKernels(Registry& registry) { AddTeamCandidate<Softmax>(registry, "softmax"); }

}  // namespace phi::inline v1::gpu
