#include "phi/api/normalize.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {

void FusedBiasResidualLayerNorm(Context& context, const Tensor& x, const LayerNormOptions& options,
                                Tensor* out, Tensor* residual_out) {
  Call(context, "fused_bias_residual_layernorm",
       {x, options.bias, options.residual, options.norm_weight, options.norm_bias},
       {{"epsilon", options.epsilon},
        {"residual_alpha", options.residual_alpha},
        {"begin_norm_axis", options.begin_norm_axis},
        {"quant_scale", options.quant_scale},
        {"quant_round_type", static_cast<int>(options.rounding)}},
       {out, residual_out, nullptr, nullptr});
}
Tensor FusedBiasResidualLayerNorm(Context& context, const Tensor& x,
                                  const LayerNormOptions& options) {
  return Returned([&](Tensor* out) { FusedBiasResidualLayerNorm(context, x, options, out); });
}

}  // namespace phi::inline v1
