#include "phi/infermeta/chain.h"

#include "phi/ops/definitions.h"

namespace phi::inline v1 {

void DefineChainOp(Registry& registry) {
  registry.AddOp(
      {.name = "elementwise_chain",
       .inputs = {{.name = "x", .is_list = true}},
       .outputs = {{"out"}},
       .attributes = {{"expression", AttributeType::kName, "relu(x0)"},
                      {"dtype", AttributeType::kName, "undefined"}},
       .infer_meta =
           [](List<TensorMeta> inputs, const AttributeMap& attributes) {
             return std::vector{InferChain(inputs, attributes)};
           },
       .promotion = Promotion::kTableAdmittingZeroDim,
       .elementwise = true,
       .summary = "Several elementwise ops in one pass over memory.",
       .samples = {
           "x[0]=float32[2,3] x[1]=float32[3] expression=add(x0,x1);multiply(t0,sigmoid(t0))"}});
  registry.AddOp(
      {.name = "summed_chain",
       .inputs = {{.name = "x", .is_list = true}},
       .outputs = {{"out"}, {"sum"}},
       .attributes = {{"expression", AttributeType::kName, "relu(x0)"},
                      {"sum_axis", AttributeType::kList, Dims{}},
                      {"dtype", AttributeType::kName, "undefined"},
                      {"sum_dtype", AttributeType::kName, "undefined"}},
       .infer_meta = InferSummedChain,
       .promotion = Promotion::kTableAdmittingZeroDim,
       .elementwise = true,
       .summary = "An elementwise_chain, and the sum of its result over some axes.",
       .samples = {"x[0]=float32[2,3] x[1]=float32[3] expression=multiply(x0,x1) sum_axis=0"}});
  registry.AddOp(
      {.name = "quantized_chain",
       .inputs = {{.name = "x", .role = InputRole::kFixed, .is_list = true}},
       .outputs = {{"out"}},
       .attributes = {{"expression", AttributeType::kName, "dequantize_affine(x0,1,0)"},
                      {"dtype", AttributeType::kName, DType::kFloat32}},
       .infer_meta =
           [](List<TensorMeta> inputs, const AttributeMap& attributes) {
             return std::vector{InferQuantizedChain(inputs, attributes)};
           },
       .integers_as = DType::kFloat32,
       .precision = PrecisionClass::kExempt,
       .summary = "An elementwise_chain that dequantizes its inputs or quantizes its result.",
       .samples = {"x[0]=uint8[2,3] x[1]=float32[3] dtype=int8 "
                   "expression=add(dequantize_affine(x0,0.5,3),x1);quantize_affine(t0,2,-1)"}});
}

}  // namespace phi::inline v1
