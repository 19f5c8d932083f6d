// The layer norm with its bias, residual and quantization, a row to a task.
//
// It takes the mean and then the variance of the gaps, which keeps the digits that a one-pass
// formula loses. The row is in cache by the second pass.
#include "phi/kernels/common/norm/layer_norm.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/norm/sums.h"
#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {
namespace {

// Each of a row's three passes adds its inputs up again, which spares a workspace.
template <class T>
class LayerNorm final : public RowKernel {
 public:
  LayerNorm(const Problem& problem, Context& context)
      : RowKernel(problem, context), norm_(problem) {}

  void Run(const KernelArgs& args) const override {
    const Data data = Data::Of(norm_, args);
    ParallelRanges(args.context, tasks(), norm_.rows, [&](int /*task*/, Range range) {
      const bool is_plain = data.bias == nullptr && data.residual == nullptr &&
                            data.residual_out == nullptr && !norm_.quantizes;
      is_plain ? NormalizeRows<true>(data, norm_, range) : NormalizeRows<false>(data, norm_, range);
    });
  }

 private:
  using Real = ComputeType<T>;
  using V = VecOf<Real>;
  using Data = NormData<T, Real>;

  struct Moments {
    Real mean;
    double variance;
  };

  /// (x * scale + shift) * factor.
  struct Standardizer {
    Real scale;
    Real shift;
    Real factor;
  };

  template <class ValueAt>
  PHI_INLINE static Moments MomentsOf(std::int64_t columns, const ValueAt& value_at) {
    const double share = 1 / static_cast<double>(columns);
    V mean = {};
    double variance = 0;
    const auto gap_at = [&](std::int64_t i, auto count) { return value_at(i, count) - mean; };
    for (int round = 0; round < 2; ++round) {
      mean += Constant<V>(SumOverRow<Real>(columns, gap_at) * share);
      variance = SumOverRow<Real>(columns,
                                  [&](std::int64_t i, auto count) {
                                    const V gap = gap_at(i, count);
                                    return gap * gap;
                                  }) *
                 share;
      if (std::pow(mean[0] * (1.0 / NormProblem::kFarDeviations), 2) <= variance) break;
    }
    return {mean[0], variance};
  }

  // Short rows would spend most of their time asking for the operands that a plain norm lacks.
  template <bool kPlain>
  [[gnu::flatten]] static void NormalizeRows(Data data, NormProblem norm, Range rows) {
    if constexpr (kPlain) {
      data.bias = data.residual = data.residual_out = nullptr;
      norm.quantizes = false;
    }
    const std::int64_t together = RowsTogether(norm.columns);
    std::array<Standardizer, kMaxRowsTogether> group;
    for (std::int64_t first = rows.begin; first < rows.end; first += together) {
      const std::int64_t count = std::min(together, rows.end - first);
      for (std::int64_t i = 0; i < count; ++i) group[i] = Measure(data, norm, first + i);
      for (std::int64_t i = 0; i < count; ++i) Write(data, norm, first + i, group[i]);
    }
  }

  // Gives sum_at(column, count), which is what is normalized.
  PHI_INLINE static auto SumOf(const Data& data, const NormProblem& norm, std::int64_t row) {
    const V alpha = Constant<V>(norm.residual_alpha);
    return [&data, alpha, start = row * norm.columns](std::int64_t i, auto count) {
      V sum = LoadFirst(data.x + start + i, count);
      if (data.bias != nullptr) sum += LoadFirst(data.bias + i, count);
      return data.residual != nullptr
                 ? MultiplyAdd(alpha, LoadFirst(data.residual + start + i, count), sum)
                 : sum;
    };
  }

  PHI_INLINE static Standardizer Measure(const Data& data, const NormProblem& norm,
                                         std::int64_t row) {
    const auto sum_at = SumOf(data, norm, row);
    Moments moments = MomentsOf(norm.columns, sum_at);
    double deviation = std::sqrt(moments.variance + norm.epsilon);
    Real shrink = 1;
    Moments saved = moments;
    if (!std::isfinite(moments.variance)) [[unlikely]] {
      shrink = NormProblem::kShrink<Real>;
      moments = MomentsOf(norm.columns,
                          [&](std::int64_t i, auto count) { return sum_at(i, count) * shrink; });
      deviation = std::hypot(std::sqrt(moments.variance), std::sqrt(norm.epsilon) * shrink);
      saved = {moments.mean / shrink, moments.variance / shrink / shrink};
    }
    if (data.mean != nullptr) data.mean[row] = saved.mean;
    if (data.variance != nullptr) data.variance[row] = static_cast<Real>(saved.variance);
    return {shrink, -moments.mean, static_cast<Real>(1 / deviation)};
  }

  PHI_INLINE static void Write(const Data& data, const NormProblem& norm, std::int64_t row,
                               const Standardizer& standardizer) {
    const std::int64_t start = row * norm.columns;
    const auto sum_at = SumOf(data, norm, row);
    const V scale = Broadcast(standardizer.scale);
    const V shift = Broadcast(standardizer.shift);
    const V factor = Broadcast(standardizer.factor);
    ForEachVector<Real>(0, norm.columns, [&](std::int64_t i, auto count) {
      V value = sum_at(i, count);
      if (data.residual_out != nullptr) StoreFirst(data.residual_out + start + i, value, count);
      if (data.out == nullptr) return;
      if (norm.normalizes) value = MultiplyAdd(value, scale, shift) * factor;
      if (data.norm_weight != nullptr) value *= LoadFirst(data.norm_weight + i, count);
      if (data.norm_bias != nullptr) value += LoadFirst(data.norm_bias + i, count);
      if (!norm.quantizes) return StoreFirst(static_cast<T*>(data.out) + start + i, value, count);
      value =
          functors::RoundWithin(value * Constant<V>(norm.quant_factor), Constant<V>(norm.quant_low),
                                Constant<V>(norm.quant_high), norm.ties_away);
      StoreWhole(static_cast<std::int8_t*>(data.out) + start + i, value, count);
    });
  }

  PHI_INLINE static void StoreWhole(std::int8_t* to, V values, std::int64_t count) {
    if constexpr (std::same_as<Real, float>) {
      StoreFirst(to, values, count);
    } else {
      for (int lane = 0; lane < count; ++lane) to[lane] = static_cast<std::int8_t>(values[lane]);
    }
  }

  NormProblem norm_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeLayerNorm(const Problem& problem, Context& context) {
  return MakeForDType<LayerNorm>(problem, context);
}

}  // namespace phi::inline v1::cpu
