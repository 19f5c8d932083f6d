#include "phi/infermeta/quantize.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

void DefineLinear(Registry& registry, std::string name, const InputDef& x, const InputDef& scale,
                  InferMetaFunction infer_meta, std::string summary, std::string sample) {
  registry.AddOp({.name = std::move(name),
                  .inputs = {x,
                             scale,
                             {.name = "zero_point",
                              .role = InputRole::kFixed,
                              .optional = true,
                              .needs_valid_values = true}},
                  .outputs = {{"y"}},
                  .attributes = {{"quant_axis", AttributeType::kInteger, 0},
                                 {"bit_length", AttributeType::kInteger, 8},
                                 {"qmin", AttributeType::kInteger, INT8_MIN},
                                 {"qmax", AttributeType::kInteger, INT8_MAX},
                                 {"round_type", AttributeType::kInteger, 0},
                                 {"is_test", AttributeType::kBool, true},
                                 {"only_observer", AttributeType::kBool, false}},
                  .infer_meta = std::move(infer_meta),
                  .precision = PrecisionClass::kExempt,
                  .summary = std::move(summary),
                  .samples = {std::move(sample)}});
}

void DefineAffine(Registry& registry, std::string name, const InputDef& x, const InputDef& scale,
                  InferMetaFunction infer_meta, std::string summary, std::string sample) {
  registry.AddOp({.name = std::move(name),
                  .inputs = {x, scale, {"zero_point", InputRole::kFixed, /*optional=*/true}},
                  .outputs = {{"y"}},
                  .attributes = {{"quant_axis", AttributeType::kInteger, 0}},
                  .infer_meta = std::move(infer_meta),
                  .precision = PrecisionClass::kExempt,
                  .summary = std::move(summary),
                  .samples = {std::move(sample)}});
}

// The op `plain`, with the epilogue that scales its sums.
OpDef Scaled(const OpDef& plain, InferMetaFunction infer_meta, std::string sample) {
  OpDef op = plain;
  op.inputs.resize(2);
  op.outputs = {{"out"}};
  std::erase_if(op.attributes, [](const AttributeDef& def) {
    return def.name == "activation" || def.name == "fuse_alpha";
  });
  op.samples = {std::move(sample)};
  for (const int factor : {0, 1})
    op.inputs.push_back({op.inputs[factor].name + "_scale", InputRole::kScale});
  for (const char* name : {"bias", "out_scale"})
    op.inputs.push_back({name, InputRole::kScale, /*optional=*/true});
  op.attributes.insert(op.attributes.end(), {{"activation", AttributeType::kName, "identity"},
                                             {"fuse_alpha", AttributeType::kReal, 0.0},
                                             {"out_dtype", AttributeType::kName, DType::kFloat32}});
  op.infer_meta = std::move(infer_meta);
  op.precision = PrecisionClass::kExempt;
  return op;
}

void DefineSymmetric(Registry& registry, OpDef op) {
  op.summary =
      op.name + " of int8 factors, scaled back to real numbers, with a bias and an activation.";
  op.name = "quantized_" + op.name;
  op.attributes.push_back({"round_type", AttributeType::kInteger, 0});
  registry.AddOp(std::move(op));
}

void DefineQLinear(Registry& registry, OpDef op) {
  op.summary = op.name + " of int8 or uint8 factors with zero points, and scales that are steps.";
  op.name = "qlinear_" + op.name;
  op.inputs[1].role = InputRole::kFixed;
  op.inputs[kRowScaleInput].optional = op.inputs[kColumnScaleInput].optional = true;
  for (const std::string& name : {op.inputs[0].name, op.inputs[1].name, std::string("out")})
    op.inputs.push_back({name + "_zero_point", InputRole::kFixed, /*optional=*/true});
  registry.AddOp(std::move(op));
}

}  // namespace

void DefineQuantizeOps(Registry& registry) {
  DefineLinear(registry, "quantize_linear", {"x"}, {"scale", InputRole::kScale}, InferQuantize,
               "round(x * qmax / scale), as int8.", "x=float32[8,8] scale=float32[1]");
  DefineLinear(registry, "dequantize_linear", {"x", InputRole::kFixed}, {"scale"}, InferDequantize,
               "x * scale / qmax, in the scale's dtype.", "x=int8[8,8] scale=float32[1]");
  registry.AddOp(
      {.name = "abs_max",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .attributes = {{"quant_axis", AttributeType::kInteger, -1}},
       .infer_meta = InferAbsMax,
       .precision = PrecisionClass::kExempt,
       .layout = OperandLayout::kDense,
       .summary = "The largest magnitude at each index of quant_axis, or in the whole tensor.",
       .samples = {"x=float32[8,8]", "x=float32[4,8,3] quant_axis=1"}});
  registry.AddOp({.name = "quantize_rows",
                  .inputs = {{"x"}},
                  .outputs = {{"y"}, {"scale"}},
                  .attributes = {{"round_type", AttributeType::kInteger, 0}},
                  .infer_meta = InferQuantizeRows,
                  .precision = PrecisionClass::kExempt,
                  .layout = OperandLayout::kRowMajor,
                  .summary = "Each row as int8, with its largest magnitude as its scale.",
                  .samples = {"x=float32[6,8]"}});
  DefineAffine(registry, "quantize_affine", {"x"}, {"scale", InputRole::kScale},
               InferQuantizeAffine,
               "round(x / scale) + zero_point, saturated to the zero point's dtype.",
               "x=float32[8,8] scale=float32[1] zero_point=uint8[1]");
  DefineAffine(registry, "dequantize_affine", {"x", InputRole::kFixed}, {"scale"},
               InferDequantizeAffine, "(x - zero_point) * scale, in the scale's dtype.",
               "x=uint8[8,8] scale=float32[1] zero_point=uint8[1]");

  const OpDef matmul =
      Scaled(registry.FindOp("matmul"), InferQuantizedMatmul,
             "x=int8[8,8] y=int8[8,8] x_scale=float32[1] y_scale=float32[8] bias=float32[8] "
             "out_scale=float32[1]");
  const OpDef conv1d =
      Scaled(registry.FindOp("conv1d"), std::bind_front(InferQuantizedConv, 1),
             "input=int8[2,8,7] filter=int8[8,8,3] input_scale=float32[1] filter_scale=float32[8]");
  const OpDef conv2d = Scaled(registry.FindOp("conv2d"), std::bind_front(InferQuantizedConv, 2),
                              "input=int8[2,8,7,7] filter=int8[8,8,3,3] input_scale=float32[1] "
                              "filter_scale=float32[8] bias=float32[8] out_scale=float32[1]");
  for (const OpDef& op : {matmul, conv2d}) DefineSymmetric(registry, op);
  for (const OpDef& op : {matmul, conv1d, conv2d}) DefineQLinear(registry, op);
}

}  // namespace phi::inline v1
