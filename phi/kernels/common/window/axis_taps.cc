#include "phi/kernels/common/window/axis_taps.h"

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
  pitch_ = 1 + std::min({reach_, sources_, axis.adaptive ? reach_ : axis.taps});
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
  pitch_ = 1 + reach_;
}

}  // namespace phi::inline v1
