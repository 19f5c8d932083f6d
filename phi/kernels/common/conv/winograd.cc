#include "phi/kernels/common/conv/winograd.h"

#include "phi/core/arithmetic.h"

namespace phi::inline v1::winograd {

std::int64_t SquaresAlong(std::int64_t size, std::int64_t dilation) {
  return size / (kOutputs * dilation) * dilation + std::min(dilation, size % (kOutputs * dilation));
}

const char* Obstacle(const ConvProblem& problem, const ContextOptions& options,
                     std::int64_t channels) {
  const ConvShape& shape = problem.shape;
  if (options.strict) return "the context is strict";
  if (problem.dtype == DType::kFloat64) return "it computes in float32";
  if (shape.axes[1].taps != kTaps || shape.axes[2].taps != kTaps ||
      std::ranges::count(shape.axes, 1, &ConvAxis::stride) != kConvAxes)
    return "the filter is not 3 by 3 with stride 1";
  if (channels < kMinChannels) return "there are too few channels to pay for the transforms";
  std::int64_t squares = shape.batch * shape.axes[0].output;
  for (const ConvAxis& axis : {shape.axes[1], shape.axes[2]}) {
    if (axis.dilation > 8) return "the dilation is too large";
    squares *= SquaresAlong(axis.output, axis.dilation);
  }
  if (squares < 12 || squares * kPoints > shape.batch * shape.output_pixels() * kTaps * kTaps / 2)
    return "the image is too small";
  return nullptr;
}

}  // namespace phi::inline v1::winograd
