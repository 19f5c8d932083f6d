#include "phi/infermeta/quantize.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

void DefineLinear(Registry& registry, std::string name, const InputDef& x, const InputDef& scale,
                  InferMetaFunction infer_meta) {
  registry.AddOp({.name = std::move(name),
                  .inputs = {x, scale, {"zero_point", InputRole::kFixed, /*optional=*/true}},
                  .outputs = {{"y"}},
                  .attributes = {{"quant_axis", AttributeType::kInteger, 0},
                                 {"bit_length", AttributeType::kInteger, 8},
                                 {"qmin", AttributeType::kInteger, INT8_MIN},
                                 {"qmax", AttributeType::kInteger, INT8_MAX},
                                 {"round_type", AttributeType::kInteger, 0},
                                 {"is_test", AttributeType::kBool, true},
                                 {"only_observer", AttributeType::kBool, false}},
                  .infer_meta = std::move(infer_meta),
                  .precision = PrecisionClass::kExempt});
}

// The op `plain`, with the epilogue that scales its sums.
void DefineScaled(Registry& registry, std::string_view plain, InferMetaFunction infer_meta) {
  OpDef op = registry.FindOp(plain);
  op.name = "quantized_" + op.name;
  for (const int factor : {0, 1})
    op.inputs.push_back({op.inputs[factor].name + "_scale", InputRole::kScale});
  for (const char* name : {"bias", "out_scale"})
    op.inputs.push_back({name, InputRole::kScale, /*optional=*/true});
  op.attributes.insert(op.attributes.end(), {{"activation", AttributeType::kName, "identity"},
                                             {"fuse_alpha", AttributeType::kReal, 0.0},
                                             {"out_dtype", AttributeType::kName, DType::kFloat32},
                                             {"round_type", AttributeType::kInteger, 0}});
  op.infer_meta = std::move(infer_meta);
  op.precision = PrecisionClass::kExempt;
  registry.AddOp(std::move(op));
}

}  // namespace

void DefineQuantizeOps(Registry& registry) {
  DefineLinear(registry, "quantize_linear", {"x"}, {"scale", InputRole::kScale}, InferQuantize);
  DefineLinear(registry, "dequantize_linear", {"x", InputRole::kFixed}, {"scale"}, InferDequantize);
  registry.AddOp({.name = "abs_max",
                  .inputs = {{"x"}},
                  .outputs = {{"out"}},
                  .attributes = {{"quant_axis", AttributeType::kInteger, -1}},
                  .infer_meta = InferAbsMax,
                  .precision = PrecisionClass::kExempt,
                  .layout = OperandLayout::kDense});
  DefineScaled(registry, "matmul", InferQuantizedMatmul);
  DefineScaled(registry, "conv2d", InferQuantizedConv);
}

}  // namespace phi::inline v1
