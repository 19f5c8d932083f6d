#include "phi/infermeta/norm.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

// The float32 layer norm between the 16-bit branches of a transformer.
void DefineMixedLayerNorm(Registry& registry, const OpDef& layer) {
  OpDef mixed = layer;
  mixed.name = "mixed_layer_norm";
  mixed.inputs.push_back({"residual", InputRole::kFixed, /*optional=*/true});
  mixed.outputs = {{"out"}, {"residual_out"}, {"mean"}, {"variance"}};
  mixed.attributes.push_back({"dtype", AttributeType::kName, DType::kBFloat16});
  mixed.infer_meta = InferMixedLayerNorm;
  mixed.summary = "The layer norm of float32 x plus a 16-bit residual, in 16 bits.";
  mixed.samples[0] += " residual=float16[6,8] dtype=float16";
  registry.AddOp(mixed);

  OpDef grad = registry.FindOp("layer_norm_grad");
  grad.name = "mixed_layer_norm_grad";
  grad.inputs.back().role = InputRole::kFixed;
  grad.inputs.push_back(Follower("residual_out_grad", /*optional=*/true));
  grad.infer_meta = InferMixedLayerNormGrad(grad.infer_meta);
  grad.summary = "The gradients of mixed_layer_norm, whose residual_out is x here.";
  grad.samples = {layer.samples[0] +
                  " mean=float32[6] variance=float32[6] out_grad=float16[6,8] "
                  "residual_out_grad=float32[6,8]"};
  registry.AddOp(grad);
}

}  // namespace

void DefineRowNormOps(Registry& registry) {
  const AttributeDef epsilon{"epsilon", AttributeType::kReal, 1e-5};
  const auto saved = [](const char* name) { return InputDef{name, InputRole::kScale}; };
  const OpDef layer{.name = "layer_norm",
                    .inputs = {{"x"}, Parameter("scale"), Parameter("bias")},
                    .outputs = {{.name = "out", .in_place_of = 0}, {"mean"}, {"variance"}},
                    .attributes = {epsilon, {"begin_norm_axis", AttributeType::kInteger, 1}},
                    .infer_meta = InferRowNorm,
                    .precision = PrecisionClass::kFloat32,
                    .layout = OperandLayout::kRowMajor,
                    .summary = "Each row, less its mean and over its deviation.",
                    .samples = {"x=float32[6,8] scale=float32[8] bias=float32[8]"}};
  registry.AddOp(layer);
  registry.AddOp(GradientOf(
      layer,
      {{"x"},
       Parameter("scale"),
       Parameter("bias"),
       saved("mean"),
       saved("variance"),
       Follower("out_grad")},
      {"x", "scale", "bias"},
      {layer.samples[0] + " mean=float32[6] variance=float32[6] out_grad=float32[6,8]"}));

  DefineMixedLayerNorm(registry, layer);

  const OpDef rms{.name = "rms_norm",
                  .inputs = {{"x"}, Parameter("scale")},
                  .outputs = {{.name = "y", .in_place_of = 0}, {"invvar"}},
                  .attributes = {{"normalized_shape", AttributeType::kList, Dims{}}, epsilon},
                  .infer_meta = InferRowNorm,
                  .layout = OperandLayout::kRowMajor,
                  .summary = "Each row, over its root mean square.",
                  .samples = {"x=float32[6,8] scale=float32[8]"}};
  registry.AddOp(rms);
  registry.AddOp(GradientOf(rms, {{"x"}, Parameter("scale"), saved("invvar"), Follower("y_grad")},
                            {"x", "scale"},
                            {rms.samples[0] + " invvar=float32[6] y_grad=float32[6,8]"}));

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
                  .attributes = {epsilon,
                                 {"residual_alpha", AttributeType::kReal, 1.0},
                                 {"begin_norm_axis", AttributeType::kInteger, 1},
                                 {"quant_scale", AttributeType::kReal, -1.0},
                                 {"quant_round_type", AttributeType::kInteger, 0},
                                 {"quant_max_bound", AttributeType::kReal, 127.0},
                                 {"quant_min_bound", AttributeType::kReal, -127.0}},
                  .infer_meta = InferFusedLayerNorm,
                  .precision = PrecisionClass::kFloat32,
                  .layout = OperandLayout::kRowMajor,
                  .summary = "The layer norm of x + bias + residual_alpha * residual.",
                  .samples = {"x=float32[8,8] bias=float32[8] residual=float32[8,8] "
                              "norm_weight=float32[8] norm_bias=float32[8]"}});
}

}  // namespace phi::inline v1
