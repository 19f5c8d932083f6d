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
}

}  // namespace phi::inline v1
