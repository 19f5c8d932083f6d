// Shapes, dtypes and refusals of the products, the int8 ops and the norms.

#include "tests/support/array.h"

namespace phi::testing {
namespace {

std::string OutputOf(std::string_view problem) {
  const TensorMeta meta = InferMeta(ParseProblem(problem)).front();
  return std::string(ToString(meta.dtype)) + ToString(meta.shape);
}

TEST(TransformerOps, InferTheirFirstOutput) {
  for (const auto& [problem, output] : std::initializer_list<std::pair<const char*, const char*>>{
           {"matmul x=float32[5,1,2,3] y=float32[4,3,6]", "float32[5,4,2,6]"},
           {"matmul x=float16[3,2] y=float16[6,3] transpose_x=true transpose_y=true",
            "float16[2,6]"},
           {"matmul x=float64[3] y=float64[3]", "float64[]"},
           {"matmul x=float32[-1,-1,3] y=float32[3]", "float32[-1,-1]"},
           {"matmul x=int8[2,3] y=int8[3,4]", "int32[2,4]"},
           {"conv2d input=int8[1,2,5,5] filter=int8[4,2,3,3]", "int32[1,4,3,3]"},
           {"quantized_matmul x=int8[7,2,3] y=int8[3,4] x_scale=float32[7,2] y_scale=float32[4] "
            "out_dtype=bfloat16",
            "bfloat16[7,2,4]"},
           {"quantized_matmul x=int8[2,3] y=int8[3,4] x_scale=float32[] y_scale=float32[1] "
            "out_scale=float32[1]",
            "int8[2,4]"},
           {"quantize_linear x=bfloat16[2,3] scale=float32[3] quant_axis=1", "int8[2,3]"},
           {"dequantize_linear x=int8[2,3] scale=float16[2]", "float16[2,3]"},
           {"abs_max x=float16[2,3] quant_axis=1", "float32[3]"},
           {"fused_bias_residual_layernorm x=float16[2,8]", "float16[2,8]"},
           {"fused_bias_residual_layernorm x=float16[-1,8] quant_scale=0.25", "int8[-1,8]"},
           {"fused_bias_residual_layernorm x=float16[2,8] residual=float16[2,8] quant_scale=0.25",
            "float16[2,8]"}})
    EXPECT_EQ(OutputOf(problem), output) << problem;
}

TEST(TransformerOps, NameWhatTheyRefuse) {
  for (const auto& each : std::initializer_list<std::pair<const char*, const char*>>{
           {"matmul x=float32[2,3] y=float32[4,5]", "gives 3 terms"},
           {"matmul x=float32[] y=float32[1]", "rank 1 or more"},
           {"matmul x=float32[2,1,1] y=float32[3,1,1]", "the batch"},
           {"matmul x=float32[1,1] y=float16[1,1]", "float16"},
           {"matmul_grad x=float32[2,3] y=float32[3,5] out_grad=float32[2,3]", "out_grad"},
           {"quantized_matmul x=int8[2,3] y=int8[3,4] x_scale=float32[3] y_scale=float32[4]",
            "'x_scale'"},
           {"quantized_matmul x=int8[2,3] y=int8[3,4] x_scale=float32[2] y_scale=float32[3]",
            "'y_scale'"},
           {"quantized_matmul x=int8[2,3] y=int8[3,4] x_scale=float32[] y_scale=float32[] "
            "out_dtype=int8",
            "an out_scale gives int8"},
           {"quantize_linear x=float32[2,3] scale=float32[3]", "shape [2]"},
           {"quantize_linear x=float32[2] scale=float32[] round_type=2", "round_type"},
           {"quantize_linear x=float32[2] scale=float32[] qmax=255", "qmax"},
           {"dequantize_linear x=float32[2] scale=float32[]", "must be int8"},
           {"abs_max x=float32[2] quant_axis=1", "quant_axis"},
           {"softmax x=float32[2,3] axis=2", "from -2 to 1"},
           {"fused_bias_residual_layernorm x=float32[2,8] norm_weight=float32[2]", "norm_weight"},
           {"fused_bias_residual_layernorm x=float32[2,8] epsilon=-1", "epsilon"}})
    EXPECT_TRUE(Refuses([&] { OutputOf(each.first); }, {each.second})) << each.first;
}

TEST(TransformerOps, APlanReportsTheNormsInt8Output) {
  Context context;
  const Plan plan(context,
                  ParseProblem("fused_bias_residual_layernorm x=float32[4,8] quant_scale=0.5"));
  EXPECT_EQ(plan.outputs()[0].dtype, DType::kInt8);
  EXPECT_EQ(plan.outputs()[1].dtype, DType::kFloat32);
}

}  // namespace
}  // namespace phi::testing
