#include "phi/kernels/common/norm/layer_norm.h"
#include "phi/kernels/gpu/arch/int8_rounding.cuh"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

template <class T>
struct NormOfRow {
  static constexpr bool kTakesParts = false;
  static constexpr bool kTakesRaggedRows = false;
  using Real = ComputeType<T>;

  struct Moments {
    Real mean;
    Real variance;
  };

  explicit NormOfRow(const NormProblem& norm)
      : per_column(static_cast<Real>(1.0 / static_cast<double>(norm.columns))),
        epsilon(static_cast<Real>(norm.epsilon)),
        residual_alpha(static_cast<Real>(norm.residual_alpha)),
        quant_factor(static_cast<Real>(norm.quant_factor)),
        quant_low(static_cast<int>(norm.quant_low)),
        quant_high(static_cast<int>(norm.quant_high)),
        normalizes(norm.normalizes),
        quantizes(norm.quantizes),
        ties_away(norm.ties_away) {}

  template <class Team>
  __device__ __forceinline__ void Prefetch(const Team& team) const {
    team.Prefetch(data.x);
    if (data.residual != nullptr) team.Prefetch(data.residual);
  }

  template <class Team>
  __device__ __forceinline__ void operator()(Team& team) const {
    using Values = typename Team::Values;
    const auto pass = ReadSum(team);
    Moments moments = MomentsOf(team, pass, [](Real value) { return value; });
    Real factor = 1 / std::sqrt(moments.variance + epsilon);
    Real shrink = 1;
    if (const bool overflows = !isfinite(moments.variance); __any_sync(~0U, overflows)) {
      if (overflows) shrink = NormProblem::kShrink<Real>;
      moments = MomentsOf(team, pass, [&](Real value) { return value * shrink; });
      if (overflows) factor = 1 / hypot(std::sqrt(moments.variance), std::sqrt(epsilon) * shrink);
    }
    if (team.leads() && data.mean != nullptr) data.mean[team.row()] = moments.mean / shrink;
    if (team.leads() && data.variance != nullptr)
      data.variance[team.row()] = moments.variance / shrink / shrink;

    const Real shift = normalizes ? moments.mean : 0;
    if (!normalizes) factor = shrink = 1;
    pass([&](auto column, Values& values) {
      const std::int64_t offset = team.OffsetOf(column);
      if (data.residual_out != nullptr) StorePack(data.residual_out + offset, Narrow<T>(values));
      if (data.out == nullptr) return;
#pragma unroll
      for (Real& value : values.elements) value = (value * shrink - shift) * factor;
      Finish(values, column, offset);
    });
  }

  template <class Team, class Pass, class Scale>
  __device__ __forceinline__ Moments MomentsOf(Team& team, const Pass& pass,
                                               const Scale& scale) const {
    const auto mean_of = [&](const auto& term) -> Real {
      typename Team::Total share = 0;
      pass([&](auto, const typename Team::Values& values) {
        Real sum = 0;
#pragma unroll
        for (const Real value : values.elements) sum += term(scale(value));
        share += sum;
      });
      return team.Sum(share) * per_column;
    };
    Real mean = mean_of([](Real value) { return value; });
    const auto square_of_gap = [&](Real value) { return (value - mean) * (value - mean); };
    Real variance = mean_of(square_of_gap);
    const bool is_far =
        mean * mean > NormProblem::kFarDeviations * NormProblem::kFarDeviations * variance;
    if (__any_sync(~0U, is_far)) {
      const Real correction = mean_of([&](Real value) { return value - mean; });
      if (is_far) mean += correction;
      variance = mean_of(square_of_gap);
    }
    return {mean, variance};
  }

  template <class Team>
  __device__ __forceinline__ auto ReadSum(Team& team) const {
    using Addends = Pack<typename Team::Raw, 2>;
    return team.Read(
        [this, &team](std::int64_t column) {
          Addends raw = {Team::Fetch(data.x + team.OffsetOf(column))};
          if (data.residual != nullptr) raw[1] = Team::Fetch(data.residual + team.OffsetOf(column));
          return raw;
        },
        [this](std::int64_t column, const Addends& raw) {
          auto sum = Team::Decode(raw[0]);
          if (data.bias != nullptr)
            Update(sum, Team::Decode(Team::Fetch(data.bias + column)), std::plus());
          if (data.residual != nullptr)
            Update(sum, Team::Decode(raw[1]), [&](Real value, Real residual) {
              return std::fma(residual_alpha, residual, value);
            });
          return sum;
        });
  }

  template <class Values>
  __device__ __forceinline__ void Finish(Values& values, std::int64_t column,
                                         std::int64_t offset) const {
    // Both loads come before either use.
    Values weights, biases;
    if (data.norm_weight != nullptr) weights = LoadPack<Values>(data.norm_weight + column);
    if (data.norm_bias != nullptr) biases = LoadPack<Values>(data.norm_bias + column);
    if (data.norm_weight != nullptr) Update(values, weights, std::multiplies());
    if (data.norm_bias != nullptr) Update(values, biases, std::plus());
    if (!quantizes) return StorePack(static_cast<T*>(data.out) + offset, Narrow<T>(values));
#pragma unroll
    for (Real& value : values.elements) value *= quant_factor;
    StorePack(static_cast<std::int8_t*>(data.out) + offset,
              RoundToInt8(values, quant_low, quant_high, ties_away));
  }

  template <int kWidth, class Join>
  __device__ __forceinline__ static void Update(Pack<Real, kWidth>& values,
                                                const Pack<Real, kWidth>& others,
                                                const Join& join) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = join(values[i], others[i]);
  }

  NormData<T, Real> data = {};
  Real per_column;
  Real epsilon;
  Real residual_alpha;
  Real quant_factor;
  int quant_low;
  int quant_high;
  bool normalizes;
  bool quantizes;
  bool ties_away;
};

template <class T>
class LayerNorm final : public Kernel {
 public:
  explicit LayerNorm(const Problem& problem) : LayerNorm(NormProblem(problem)) {}

  void Run(const KernelArgs& args) const override {
    NormOfRow<T> op = op_;
    const auto& data = op.data = decltype(op.data)::Of(args);
    launch_(args.context.stream(), op,
            {data.x, data.bias, data.residual, data.norm_weight, data.norm_bias, data.out,
             data.residual_out});
  }

 private:
  explicit LayerNorm(const NormProblem& norm) : op_(norm), launch_({norm.rows, norm.columns, 1}) {}

  NormOfRow<T> op_;
  TeamLaunch<T, NormOfRow<T>> launch_;
};

}  // namespace

void RegisterLayerNormKernels(Registry& registry) {
  AddTeamCandidate<LayerNorm>(registry, "fused_bias_residual_layernorm");
}

}  // namespace phi::inline v1::gpu
