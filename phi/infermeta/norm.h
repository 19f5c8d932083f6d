// Output descriptions of the ops that normalise each row of a tensor. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The inputs and the outputs of fused_bias_residual_layernorm.
enum NormInput : std::uint8_t { kNormX, kNormXBias, kNormResidual, kNormWeight, kNormBias };
enum NormOutput : std::uint8_t { kNormOut, kNormResidualOut, kNormMean, kNormVariance };

/// The attribute `name` as a dim of `x`, where a negative one counts from the end.
int AxisOf(const TensorMeta& x, const AttributeMap& attributes, const char* name);

/// A residual with neither of the norm's own inputs asks for the sum alone.
bool Normalizes(List<TensorMeta> inputs);

std::vector<TensorMeta> InferSoftmax(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferLayerNorm(List<TensorMeta> inputs, const AttributeMap& attributes);

}  // namespace phi::inline v1
