// A convolution pass as a cuDNN operation graph.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/gpudnn/library.h"

namespace phi::inline v1::gpudnn {

/// The ids of the input, the filter and the output.
inline constexpr std::array<std::int64_t, 3> kTensorIds = {'x', 'w', 'y'};

/// Whether the padding before the axis, repeated after it, gives the output's size.
bool HasEvenPadding(const ConvAxis& axis);

/// The tensors are packed and aligned, and there is no epilogue.
Descriptor BuildGraph(const ConvProblem& problem, cudnnHandle_t handle);

}  // namespace phi::inline v1::gpudnn
