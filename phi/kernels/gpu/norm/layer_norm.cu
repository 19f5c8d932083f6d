// The layer norm with its bias, residual and quantization, in one pass over memory.
//
// A team of threads holds a row in registers while it takes the mean and then the variance.
#include "phi/kernels/common/norm/layer_norm.h"
#include "phi/kernels/gpu/arch/int8_rounding.cuh"
#include "phi/kernels/gpu/reduce/row_reducer.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

/// The residual and the result are of type `Branch`. Unless it `kIsFused` it has x alone, and takes
/// half the registers.
template <class T, class Branch, bool kIsFused>
struct NormOfRow {
  static constexpr bool kTakesParts = false;
  static constexpr bool kTakesRaggedRows = false;
  static constexpr bool kTakesShortRows = false;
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
        ties_away(norm.ties_away),
        has_narrow_parameters(norm.parameters.are_narrow()) {}

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(data.x);
    if (kIsFused && data.residual != nullptr) reducer.Prefetch(data.residual);
  }

  template <class RowReducer>
  __device__ __forceinline__ void operator()(RowReducer& reducer) const {
    using Values = typename RowReducer::Values;
    const auto pass = ReadSum(reducer);
    Moments moments = MomentsOf(reducer, pass, [](Real value) { return value; });
    Real factor = 1 / std::sqrt(moments.variance + epsilon);
    Real shrink = 1;
    if (const bool overflows = !isfinite(moments.variance); __any_sync(~0U, overflows)) {
      if (overflows) shrink = NormProblem::kShrink<Real>;
      moments = MomentsOf(reducer, pass, [&](Real value) { return value * shrink; });
      if (overflows) factor = 1 / hypot(std::sqrt(moments.variance), std::sqrt(epsilon) * shrink);
    }
    if (reducer.leads() && data.mean != nullptr) data.mean[reducer.row()] = moments.mean / shrink;
    if (reducer.leads() && data.variance != nullptr)
      data.variance[reducer.row()] = moments.variance / shrink / shrink;

    const Real shift = normalizes ? moments.mean : 0;
    if (!normalizes) factor = shrink = 1;
    pass([&](auto column, Values& values) {
      const std::int64_t offset = reducer.OffsetOf(column);
      if (kIsFused && data.residual_out != nullptr)
        StorePack(data.residual_out + offset, Narrow<T>(values));
      if (data.out == nullptr) return;
#pragma unroll
      for (Real& value : values.elements) value = (value * shrink - shift) * factor;
      Finish<RowReducer>(values, column, offset);
    });
  }

  template <class RowReducer, class Pass, class Scale>
  __device__ __forceinline__ Moments MomentsOf(RowReducer& reducer, const Pass& pass,
                                               const Scale& scale) const {
    const auto mean_of = [&](const auto& term) -> Real {
      typename RowReducer::Total share = 0;
      pass([&](auto, const typename RowReducer::Values& values) {
        Real sum = 0;
#pragma unroll
        for (const Real value : values.elements) sum += term(scale(value));
        share += sum;
      });
      return reducer.Sum(share) * per_column;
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

  template <class RowReducer>
  __device__ __forceinline__ auto ReadSum(RowReducer& reducer) const {
    using Addends = std::pair<typename RowReducer::Raw, decltype(RowReducer::Fetch(data.residual))>;
    return reducer.Read(
        [this, &reducer](std::int64_t column) {
          Addends raw = {RowReducer::Fetch(data.x + reducer.OffsetOf(column)), {}};
          if (kIsFused && data.residual != nullptr)
            raw.second = RowReducer::Fetch(data.residual + reducer.OffsetOf(column));
          return raw;
        },
        [this](std::int64_t column, const Addends& raw) {
          auto sum = RowReducer::Decode(raw.first);
          if (kIsFused && data.bias != nullptr)
            Update(sum, RowReducer::Decode(RowReducer::Fetch(data.bias + column)), std::plus());
          if (kIsFused && data.residual != nullptr)
            Update(sum, RowReducer::template Decode<Branch>(raw.second),
                   [&](Real value, Real residual) {
                     return std::fma(residual_alpha, residual, value);
                   });
          return sum;
        });
  }

  template <class RowReducer, class Values>
  __device__ __forceinline__ void Finish(Values& values, std::int64_t column,
                                         std::int64_t offset) const {
    // Both loads come before either use.
    Values weights, biases;
    const auto load = [&](bool is_narrow) {
      if (data.norm_weight != nullptr)
        weights = RowReducer::LoadColumns(data.norm_weight, column, is_narrow);
      if (data.norm_bias != nullptr)
        biases = RowReducer::LoadColumns(data.norm_bias, column, is_narrow);
    };
    if (kIsHalf<T> && has_narrow_parameters) {
      load(true);
    } else {
      load(false);
    }
    if (data.norm_weight != nullptr) Update(values, weights, std::multiplies());
    if (data.norm_bias != nullptr) Update(values, biases, std::plus());
    if (kIsFused && quantizes) {
#pragma unroll
      for (Real& value : values.elements) value *= quant_factor;
      StorePack(static_cast<std::int8_t*>(data.out) + offset,
                RoundToInt8(values, quant_low, quant_high, ties_away));
    } else {
      StorePack(static_cast<Branch*>(data.out) + offset, Narrow<Branch>(values));
    }
  }

  template <int kWidth, class Join>
  __device__ __forceinline__ static void Update(Pack<Real, kWidth>& values,
                                                const Pack<Real, kWidth>& others,
                                                const Join& join) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = join(values[i], others[i]);
  }

  NormData<T, Real, Branch> data = {};
  Real per_column;
  Real epsilon;
  Real residual_alpha;
  Real quant_factor;
  int quant_low;
  int quant_high;
  bool normalizes;
  bool quantizes;
  bool ties_away;
  bool has_narrow_parameters;
};

template <class T, class Branch, bool kIsFused>
class LayerNorm final : public Kernel {
 public:
  explicit LayerNorm(const Problem& problem)
      : norm_(problem), launch_({norm_.rows, norm_.columns, 1}) {}

  void Run(const KernelArgs& args) const override {
    NormOfRow<T, Branch, kIsFused> op(norm_);
    const auto& data = op.data = decltype(op.data)::Of(norm_, args);
    launch_(args.context.stream(), op,
            {data.x, data.bias, data.residual, data.norm_weight, data.norm_bias, data.out,
             data.residual_out});
  }

 private:
  NormProblem norm_;
  RowLaunch<T, NormOfRow<T, Branch, kIsFused>> launch_;
};

template <class T>
using PlainLayerNorm = LayerNorm<T, T, false>;
template <class T, class Branch = T>
using FusedLayerNorm = LayerNorm<T, Branch, true>;

}  // namespace

void RegisterLayerNormKernels(Registry& registry) {
  AddRowReducerCandidate<PlainLayerNorm>(registry, {"layer_norm"}, NormParameterNames());
  AddRowReducerCandidate<FusedLayerNorm>(registry, {"fused_bias_residual_layernorm"},
                                         NormParameterNames());
  AddMixedRowReducerCandidate<FusedLayerNorm>(
      registry, "mixed_layer_norm",
      [](const Problem& problem) { return ParseDType(problem.attributes.at("dtype").name()); });
}

}  // namespace phi::inline v1::gpu
