// Pooling and resampling with large windows: a team of threads folds each, in double precision.
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/separable/fold.cuh"

namespace phi::inline v1::gpu {
namespace {

template <class T>
using Double = double;

/// An owner is an element of the result, and its terms are as many as any window has.
template <class T, class Fold>
struct FoldWindow {
  using Real = ComputeType<T>;
  using Value = typename Fold::Value;

  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/,
                             const FoldOperands& operands) {
    const Separable& problem = operands.problem;
    std::int64_t plane = team.owner() / problem.channels;
    TapList<Real> lists[kSeparableAxes];
#pragma unroll
    for (int axis = kSeparableAxes - 1; axis >= 0; plane /= problem.axes[axis--].results())
      lists[axis] =
          problem.ListOf<Real>(operands.tables, axis, plane % problem.axes[axis].results());
    const bool exists = plane < operands.planes;
    const T* source = static_cast<const T*>(operands.source) +
                      plane * problem.source_pixels() * problem.channels +
                      team.owner() % problem.channels;
    const auto join = [](Value a, Value b) { return Fold::Add(a, b, 1, 0); };
    Value total = Fold::Start();
    team.ForEach(
        [&](std::int64_t term) {
          std::int64_t pixel = 0;
          std::int64_t step = 1;
          double weight = 1;
#pragma unroll
          for (int axis = kSeparableAxes - 1; axis >= 0; step *= problem.axes[axis--].sources()) {
            const auto index = static_cast<int>(term % problem.axes[axis].max_taps());
            if (index >= lists[axis].count || !exists) return Fold::Start();
            pixel += lists[axis][index].source * step;
            weight *= lists[axis][index].weight;
            term /= problem.axes[axis].max_taps();
          }
          return Fold::Add(Fold::Start(),
                           Fold::Of(static_cast<Real>(source[pixel * problem.channels])), weight,
                           static_cast<int>(pixel));
        },
        [&](std::int64_t /*term*/, Value more) { total = join(total, more); });
    total = team.Combine(total, join);
    if (!team.leads() || !exists) return;
    if (operands.result != nullptr)
      static_cast<T*>(operands.result)[team.owner()] = Convert<T>(Fold::ResultOf(total));
    if constexpr (Fold::kLocates) operands.mask[team.owner()] = total.index;
  }
};

template <class T, class Fold>
class TeamFold final : public TabulatedKernel<ComputeType<T>> {
 public:
  explicit TeamFold(const Separable& problem)
      : TabulatedKernel<ComputeType<T>>(problem),
        launch_(
            FoldWindow<T, Fold>(),
            {problem.planes * problem.result_pixels() * problem.channels,
             problem.axes[0].max_taps() * problem.axes[1].max_taps() * problem.axes[2].max_taps(),
             problem.channels > 1 ? TeamLayout::Adjacent::kOwners : TeamLayout::Adjacent::kTerms,
             /*may_cut=*/false}) {}

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    launch_(context.stream(), {this->problem_, workspace, source, result, mask, planes});
  }

 private:
  TeamLaunch<FoldOperands> launch_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeTeamFold(const Separable& problem, bool locates) {
  return WithFold<Double>(problem, locates,
                          [&]<class T, class Fold>(T, Fold) -> std::unique_ptr<const PlanesKernel> {
                            return std::make_unique<TeamFold<T, Fold>>(problem);
                          });
}

}  // namespace phi::inline v1::gpu
