#include "phi/infermeta/matmul.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {

void DefineMatmulOps(Registry& registry) {
  const std::vector<AttributeDef> attributes = {{"transpose_x", AttributeType::kBool, false},
                                                {"transpose_y", AttributeType::kBool, false}};
  registry.AddOp({.name = "matmul",
                  .inputs = {{"x"}, {"y"}},
                  .outputs = {{"out"}},
                  .attributes = attributes,
                  .infer_meta = InferMatmul,
                  .precision = PrecisionClass::kLow});
  registry.AddOp({.name = "matmul_grad",
                  .inputs = {{"x"}, {"y"}, {"out_grad", InputRole::kFollower}},
                  .outputs = {{"x_grad", 0}, {"y_grad", 1}},
                  .attributes = attributes,
                  .infer_meta = InferMatmulGrad,
                  .precision = PrecisionClass::kLow,
                  .forward_op = "matmul",
                  .separate_outputs = true});
}

}  // namespace phi::inline v1
