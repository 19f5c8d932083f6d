#include <limits>

#include "phi/infermeta/attention.h"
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
  registry.AddOp(
      {.name = "attention",
       .inputs = {{"query"},
                  {"key"},
                  {"value"},
                  Follower("bias", /*optional=*/true),
                  {"mask", InputRole::kFixed, /*optional=*/true}},
       .outputs = {{"out"}},
       .attributes = {{"scale", AttributeType::kReal, 0.0},
                      {"fill", AttributeType::kReal, -std::numeric_limits<double>::infinity()},
                      {"zero_nan_weights", AttributeType::kBool, false}},
       .infer_meta = InferAttention,
       .precision = PrecisionClass::kLow,
       .summary = "The values, weighted by the softmax of each query's products with the keys.",
       .samples = {"query=float32[2,8,4] key=float32[2,6,4] value=float32[2,6,3]",
                   "query=float32[2,8,4] key=float32[6,4] value=float32[6,3] bias=float32[8,6] "
                   "mask=bool[2,1,6] scale=0.5 zero_nan_weights=true"}});
}

}  // namespace phi::inline v1
