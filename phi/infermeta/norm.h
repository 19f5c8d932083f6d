// Output descriptions of the ops that normalise each row of a tensor. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The inputs and the outputs of fused_bias_residual_layernorm.
enum NormInput : std::uint8_t { kNormX, kNormXBias, kNormResidual, kNormWeight, kNormBias };
enum NormOutput : std::uint8_t { kNormOut, kNormResidualOut, kNormMean, kNormVariance };

void RequireEpsilon(const AttributeMap& attributes);

/// Where a row starts, by `begin_norm_axis` or by `normalized_shape`.
int FirstNormalizedDim(const TensorMeta& x, const AttributeMap& attributes);

/// A residual with neither of the norm's own inputs asks for the sum alone.
bool Normalizes(List<TensorMeta> inputs);

std::vector<TensorMeta> InferFusedLayerNorm(List<TensorMeta> inputs,
                                            const AttributeMap& attributes);
/// Of layer_norm, or with two inputs of rms_norm.
std::vector<TensorMeta> InferRowNorm(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferMixedLayerNorm(List<TensorMeta> inputs,
                                            const AttributeMap& attributes);
/// From layer_norm_grad's, whose inputs it has before its last.
InferMetaFunction InferMixedLayerNormGrad(InferMetaFunction plain);

}  // namespace phi::inline v1
