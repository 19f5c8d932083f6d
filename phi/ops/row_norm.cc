#include "phi/infermeta/norm.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {

void DefineNormOps(Registry& registry) {
  registry.AddOp({.name = "softmax",
                  .inputs = {{"x"}},
                  .outputs = {{.name = "out", .in_place_of = 0}},
                  .attributes = {{"axis", AttributeType::kInteger, -1}},
                  .infer_meta = InferSoftmax,
                  .precision = PrecisionClass::kFloat32,
                  .layout = OperandLayout::kDense,
                  .summary = "exp(x), divided by its sum along an axis.",
                  .samples = {"x=float32[8,8]", "x=float32[2,5,3] axis=1"}});
  registry.AddOp({.name = "fused_bias_residual_layernorm",
                  .inputs = {{"x"},
                             {"bias", InputRole::kFollower, /*optional=*/true},
                             {"residual", InputRole::kFollower, /*optional=*/true},
                             {"norm_weight", InputRole::kScale, /*optional=*/true},
                             {"norm_bias", InputRole::kScale, /*optional=*/true}},
                  .outputs = {{.name = "out", .in_place_of = kNormX},
                              {.name = "residual_out", .in_place_of = kNormResidual},
                              {"mean"},
                              {"variance"}},
                  .attributes = {{"epsilon", AttributeType::kReal, 1e-5},
                                 {"residual_alpha", AttributeType::kReal, 1.0},
                                 {"begin_norm_axis", AttributeType::kInteger, 1},
                                 {"quant_scale", AttributeType::kReal, -1.0},
                                 {"quant_round_type", AttributeType::kInteger, 0},
                                 {"quant_max_bound", AttributeType::kReal, 127.0},
                                 {"quant_min_bound", AttributeType::kReal, -127.0}},
                  .infer_meta = InferLayerNorm,
                  .precision = PrecisionClass::kFloat32,
                  .layout = OperandLayout::kRowMajor,
                  .summary = "The layer norm of x + bias + residual_alpha * residual.",
                  .samples = {"x=float32[8,8] bias=float32[8] residual=float32[8,8] "
                              "norm_weight=float32[8] norm_bias=float32[8]"}});
}

}  // namespace phi::inline v1
