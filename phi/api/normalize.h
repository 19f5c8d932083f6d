// Typed functions for the ops that normalise. Output pointers are taken as Call takes them.
#pragma once

#include "phi/api/norms.h"
#include "phi/api/quantize.h"
#include "phi/api/softmax.h"

namespace phi::inline v1 {

/// out = layer_norm(x + bias + residual_alpha * residual) * norm_weight + norm_bias.
struct LayerNormOptions {
  Tensor bias = {};
  /// With neither of the next two, `out` is the sum alone.
  Tensor residual = {};
  Tensor norm_weight = {};
  Tensor norm_bias = {};
  double epsilon = 1e-5;
  double residual_alpha = 1;
  /// The dims from this one on make up a row.
  int begin_norm_axis = 1;
  /// If above 0, `out` is int8. As in Paddle, it is the reciprocal of an abs-max.
  double quant_scale = -1;
  Rounding rounding = Rounding::kTiesToEven;
};

/// `residual_out` gets the sum.
PHI_API void FusedBiasResidualLayerNorm(Context& context, const Tensor& x,
                                        const LayerNormOptions& options, Tensor* out,
                                        Tensor* residual_out = nullptr);
PHI_API Tensor FusedBiasResidualLayerNorm(Context& context, const Tensor& x,
                                          const LayerNormOptions& options = {});

}  // namespace phi::inline v1
