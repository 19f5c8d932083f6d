// An input gradient as forward convolutions.
//
// Along an axis of stride s, the input positions r, r + s, r + 2s, ... all get their gradient
// through the same taps. So each of these s phases is a dense convolution of stride 1 over the
// output gradient, with no zeros inserted. A forward pass is the case of one phase.
#pragma once

#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1 {

struct AxisPhase {
  /// From the source to this phase's result positions. It may have no taps, or negative padding.
  ConvAxis axis;
  /// Position p of the phase is position first + p * step of the result.
  std::int64_t first;
  std::int64_t step;
  /// Tap k of the phase is tap first_tap + k * tap_step of the filter.
  std::int64_t first_tap;
  std::int64_t tap_step;
};

/// One axis of a forward pass or of an input gradient.
class PhasedAxis {
 public:
  PhasedAxis() = default;
  PhasedAxis(const ConvAxis& axis, bool backward)
      : axis_(axis),
        backward_(backward),
        common_(std::gcd(axis.stride, axis.dilation)),
        inverse_(ModularInverse(axis.dilation / common_, axis.stride / common_)) {}

  PHI_INLINE std::int64_t phases() const {
    return !backward_ ? 1 : axis_.stride < axis_.input ? axis_.stride : axis_.input;
  }

  PHI_INLINE AxisPhase operator[](std::int64_t phase) const {
    if (!backward_) return {axis_, 0, 1, 0, 1};
    const std::int64_t period = axis_.stride / common_;
    const std::int64_t positions = (axis_.input - phase + axis_.stride - 1) / axis_.stride;
    AxisPhase result{{axis_.output, positions, 0, 1, axis_.dilation / common_, 0},
                     phase,
                     axis_.stride,
                     0,
                     -period};
    // Its taps are those for which tap * dilation - padding - phase is a multiple of the stride.
    if ((axis_.padding + phase) % common_ != 0) return result;
    const std::int64_t residue = ((axis_.padding + phase) / common_ % period + period) % period;
    const std::int64_t least = residue * inverse_ % period;
    if (least >= axis_.taps) return result;
    // The filter's last tap reads the earliest output, so the taps run backwards.
    result.axis.taps = (axis_.taps - 1 - least) / period + 1;
    result.first_tap = least + (result.axis.taps - 1) * period;
    result.axis.padding =
        (result.first_tap * axis_.dilation - axis_.padding - phase) / axis_.stride;
    return result;
  }

 private:
  ConvAxis axis_;
  bool backward_ = false;
  std::int64_t common_ = 1;
  std::int64_t inverse_ = 0;
};

/// A forward pass or an input gradient, as a result that gathers from a source.
struct PhasedConv {
  PhasedConv() = default;
  explicit PhasedConv(const ConvProblem& problem) {
    const ConvShape& shape = problem.shape;
    const bool backward = problem.pass == ConvPass::kInputGrad;
    batch = shape.batch;
    groups = shape.groups;
    source_channels = shape.group_in_channels();
    result_channels = shape.group_out_channels();
    source = problem.source().strides;
    result = (backward ? problem.input : problem.output).strides;
    filter = problem.filter.strides;
    filter_group = filter.outer * shape.group_out_channels();
    if (backward) {
      std::swap(source_channels, result_channels);
      std::swap(filter.outer, filter.channel);
    }
    for (int i = 0; i < kConvAxes; ++i) axes[i] = PhasedAxis(shape.axes[i], backward);
  }

  PHI_INLINE std::int64_t phases() const {
    return axes[0].phases() * axes[1].phases() * axes[2].phases();
  }

  PHI_INLINE std::array<AxisPhase, kConvAxes> Phase(std::int64_t index) const {
    const std::int64_t outer = index / axes[2].phases();
    return {axes[0][outer / axes[1].phases()], axes[1][outer % axes[1].phases()],
            axes[2][index % axes[2].phases()]};
  }

  std::int64_t batch = 0;
  std::int64_t groups = 1;
  /// Of one group.
  std::int64_t source_channels = 0;
  std::int64_t result_channels = 0;
  std::array<PhasedAxis, kConvAxes> axes;
  // Strides. The filter's `outer` steps over result channels, and its `channel` over source
  // channels.
  ConvDims source;
  ConvDims result;
  ConvDims filter;
  std::int64_t filter_group = 0;
};

}  // namespace phi::inline v1
