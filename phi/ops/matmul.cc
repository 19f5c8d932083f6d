#include "phi/infermeta/matmul.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {

void DefineMatmulOps(Registry& registry) {
  const std::vector<AttributeDef> attributes = {{"transpose_x", AttributeType::kBool, false},
                                                {"transpose_y", AttributeType::kBool, false}};
  std::vector<AttributeDef> with_epilogue = attributes;
  with_epilogue.push_back({"activation", AttributeType::kName, "identity"});
  with_epilogue.push_back({"fuse_alpha", AttributeType::kReal, 0.0});
  registry.AddOp(
      {.name = "matmul",
       .inputs = {{"x"},
                  {"y"},
                  {"bias", InputRole::kFollower, /*optional=*/true},
                  {"residual", InputRole::kFollower, /*optional=*/true}},
       .outputs = {{.name = "out", .in_place_of = kMatmulResidual}},
       .attributes = with_epilogue,
       .infer_meta = InferMatmul,
       .precision = PrecisionClass::kLow,
       .summary = "activation(x @ y + bias + residual), with NumPy's broadcasting of batches.",
       .samples = {"x=float32[8,8] y=float32[8,8]",
                   "x=float32[2,5,8] y=float32[6,8] bias=float32[6] residual=float32[2,5,6] "
                   "activation=gelu transpose_y=true"}});
  registry.AddOp({.name = "matmul_grad",
                  .inputs = {{"x"}, {"y"}, {"out_grad", InputRole::kFollower}},
                  .outputs = {{"x_grad", 0}, {"y_grad", 1}},
                  .attributes = attributes,
                  .infer_meta = InferMatmulGrad,
                  .precision = PrecisionClass::kLow,
                  .forward_op = "matmul",
                  .separate_outputs = true,
                  .summary = "The gradients of matmul's two factors.",
                  .samples = {"x=float32[8,8] y=float32[8,8] out_grad=float32[8,8]"}});
}

}  // namespace phi::inline v1
