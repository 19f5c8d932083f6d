#include "phi/kernels/common/window/axis_taps.h"

#include <numeric>

#include "phi/core/arithmetic.h"

namespace phi::inline v1 {

AxisTaps::AxisTaps(const PoolAxis& axis, bool transposed)
    : transposed_(transposed),
      pool_(axis),
      sources_(transposed ? axis.output : axis.input),
      results_(transposed ? axis.input : axis.output) {
  const std::int64_t window = (axis.taps - 1) * axis.dilation + 1;
  reach_ = axis.adaptive ? CeilDiv(sources_, results_) + 1
                         : CeilDiv(window, transposed ? axis.stride : 1);
  max_taps_ = std::min({reach_, sources_, axis.adaptive ? reach_ : axis.taps});
  const std::int64_t common = transposed ? std::gcd(axis.stride, axis.dilation) : 1;
  step_ = static_cast<std::int32_t>(axis.dilation / common);
  if (!transposed) return;
  weight_step_ = step_;
  inverse_ = ModularInverse(axis.stride / common, step_);
}

AxisTaps::AxisTaps(const ResampleAxis& axis, bool transposed)
    : pools_(false),
      transposed_(transposed),
      resample_(axis),
      sources_(transposed ? axis.output : axis.input),
      results_(transposed ? axis.input : axis.output) {
  const auto all = static_cast<double>(sources_);
  const double outputs = axis.step == 0 ? all : 2 * radius() * axis.divisor / axis.step + 3;
  reach_ = transposed ? static_cast<std::int64_t>(std::min(outputs, all)) : 2 * radius();
  weight_pitch_ = max_taps_ = reach_;
  weight_step_ = 1;
}

double AxisTaps::MeanTaps() const {
  if (pools_ && !transposed_) return Times(max_taps_);
  const std::int64_t forward =
      !pools_          ? (resample_.method == Interpolation::kNearest ? 1 : 2 * radius())
      : pool_.adaptive ? CeilDiv(pool_.input, pool_.output)
                       : pool_.taps;
  return Times(forward) * (transposed_ ? Times(sources_) / Times(results_) : 1);
}

std::int64_t AxisTaps::ReachOf(std::int64_t results) const {
  if (results == 1) return std::min(reach_, sources_);
  const bool is_strided = pools_ && !pool_.adaptive;
  // The inputs from one output to the next.
  const double pace = is_strided ? Times(pool_.stride)
                      : pools_   ? Times(pool_.input) / Times(pool_.output)
                                 : resample_.step / resample_.divisor;
  const double span = transposed_ ? Times(results - 1) / pace : Times(results - 1, pace);
  const double rounding = is_strided ? 0 : 1;
  return static_cast<std::int64_t>(
      std::min(std::ceil(span) + Times(reach_) + rounding, Times(sources_)));
}

AxisTaps::Cover AxisTaps::cover() const {
  if (pool_.adaptive) return {pool_.output, 0, pool_.output - 1, pool_.input};
  return {1, pool_.before - (pool_.taps - 1) * pool_.dilation + pool_.stride - 1, pool_.before,
          pool_.stride};
}

std::int64_t AxisTaps::table_bytes(std::int64_t weight_bytes) const {
  const std::int64_t weights = CheckedMultiply(entries() * weight_pitch_, weight_bytes);
  return RoundUp(CheckedAdd(results_ * std::int64_t{sizeof(TapSpan)}, weights), 16);
}

}  // namespace phi::inline v1
