// The least work that any kernel must do for a convolution.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {

/// The priority of every candidate but the fallback, so that their estimates decide.
inline constexpr int kByEstimate = 10;

inline double LeastBytes(const ConvProblem& problem) {
  // A stride can pass over whole rows, and over pixels too if the channels lie last.
  double input = Times(problem.input.elements());
  const int axes = kConvAxes - (problem.input.order() == ChannelOrder::kLast ? 0 : 1);
  for (const ConvAxis& axis : std::span(problem.shape.axes).first(axes)) {
    if (problem.pass != ConvPass::kInputGrad)
      input *= std::min(Times(axis.taps) / Times(axis.stride), 1.0);
  }
  return Times(SizeOf(problem.dtype)) *
         (input + Times(problem.filter.elements() + problem.output.elements() +
                        (problem.epilogue.has_residual ? problem.result().elements() : 0)));
}

inline double Flops(const ConvProblem& problem) {
  return Times(2, problem.output.elements(), problem.shape.group_in_channels(),
               problem.shape.taps());
}

/// Tensor cores truncate as they add, so a running sum of more terms drifts by more than a 16-bit
/// result's rounding. Where there are multiprocessors to spare, such a sum is split.
inline constexpr std::int64_t kLongestTensorSum = 8192;

/// Of one kernel that does the whole problem, and keeps a multiprocessor busy for `cycles`.
inline double SecondsOf(const ConvProblem& problem, double cycles) {
  return Speeds::Current().KernelSeconds(cycles, LeastBytes(problem));
}

}  // namespace phi::inline v1::gpu
