// Shapes and refusals of the layers between convolutions.
#include "tests/support/array.h"
#include "tests/support/sample_problems.h"

namespace phi::testing {
namespace {

std::string Outputs(const std::string& problem) {
  std::string text;
  for (TensorMeta output : InferMeta(ParseProblem(problem))) {
    output.strides = {};
    text += output.is_absent() ? "- " : ToString(output) + " ";
  }
  return text.substr(0, text.size() - 1);
}

TEST(LayerShapes, CarryUnknownDims) {
  for (const auto& [problem, outputs] : std::initializer_list<std::pair<const char*, const char*>>{
           {"sum x=int8[-1,3,-1] axis=2", "int64[-1,3]"},
           {"argmax x=float16[-1,-1] keepdims=true", "int64[-1,1]"},
           {"pool2d x=float32[-1,3,-1,7] kernel_size=3 strides=2 paddings=1", "float32[-1,3,-1,4]"},
           {"pool2d x=float32[1,7,7,3] kernel_size=2 strides=2 padding_algorithm=SAME "
            "data_format=NHWC",
            "float32[1,4,4,3]"},
           {"pool3d x=float32[2,-1,-1,-1,-1] global_pooling=true", "float32[2,-1,1,1,1]"},
           {"bilinear_interp x=float32[1,3,-1,5] scale=1.5", "float32[1,3,-1,7]"},
           {"nearest_interp x=float32[1,3,-1] out_w=9", "float32[1,3,9]"},
           {"batch_norm x=float16[-1,4,-1]", "float16[-1,4,-1] - - float32[4] float32[4] -"},
           {"group_norm x=bfloat16[-1,-1,2] groups=4",
            "bfloat16[-1,-1,2] float32[-1,4] float32[-1,4]"},
           {"rms_norm x=float64[-1,2,-1] normalized_shape=[2,8]", "float64[-1,2,-1] float64[-1]"},
           {"concat x[0]=float32[-1,2] x[1]=float64[3,4] axis=1", "float64[3,6]"},
           {"concat x[0]=int8[-1,2] x[1]=int8[3,2]", "int8[-1,2]"},
           {"split x=float32[-1] sections=[2,-1]", "float32[2] float32[-1]"},
           {"pad x=float32[-1,2] paddings=[1,1,0,3]", "float32[-1,5]"},
           {"pixel_shuffle x=float32[1,8,-1,2] upscale_factor=2", "float32[1,2,-1,4]"},
           {"cross_entropy_with_softmax input=float32[-1,5] label=int64[-1]",
            "float32[-1,5] float32[-1,1]"}})
    EXPECT_EQ(Outputs(problem), outputs) << problem;
}

TEST(LayerShapes, AnyOneUnknownDimHidesOnlyWhatDependsOnIt) {
  for (const Signature& sample : SampleProblems(Device::Cpu())) {
    const std::vector<TensorMeta> known = InferMeta(sample);
    for (int dim = 0; dim < sample.inputs[0].rank(); ++dim) {
      Signature signature = sample;
      signature.inputs[0].shape[dim] = kUnknownDim;
      signature.inputs[0].strides = {};
      const std::vector<TensorMeta> outputs = InferMeta(signature);
      for (std::size_t i = 0; i < known.size(); ++i) {
        EXPECT_TRUE(std::ranges::equal(outputs[i].shape, known[i].shape, [](auto a, auto b) {
          return a == b || a == kUnknownDim;
        })) << ToString(signature);
      }
    }
  }
}

TEST(LayerShapes, BadArgumentsNameTheirCause) {
  for (const auto& each : std::initializer_list<std::pair<const char*, const char*>>{
           {"sum x=float32[2,3] axis=2", "axis must be from -2 to 1"},
           {"sum x=float32[2,3] axis=[1,-1]", "dim 1 twice"},
           {"sum x=float32[2] dtype=int32", "cast x first"},
           {"argmin x=float32[2] dtype=int8", "int32 or int64"},
           {"argmax x=int8[3000000000] dtype=int32", "ask for int64"},
           {"sum_grad x=float32[2,3] out_grad=float32[3] axis=1", "'out_grad' must have shape [2]"},
           {"pool2d x=float32[1,1,4,4]", "kernel_size must hold 1 or 2 values"},
           {"pool2d x=float32[1,4,4] kernel_size=2", "rank 4"},
           {"pool2d x=float32[1,1,4,4] kernel_size=5", "the window spans 5"},
           {"pool2d x=float32[1,1,4,4] kernel_size=2 paddings=2", "whole window"},
           {"pool1d x=float32[1,1,1] kernel_size=2 dilations=2 paddings=1", "step over"},
           {"pool1d x=float32[1,1,0] global_pooling=true", "empty image"},
           {"pool1d x=float32[1,1,4] kernel_size=2 pooling_type=sum", "max or avg"},
           {"max_pool2d_with_index x=float16[1,1,50000,50000] kernel_size=2", "int32 cannot hold"},
           {"max_pool1d_with_index_grad x=float32[1,1,2] mask=int64[1,1,1] out_grad=float32[1,1,1] "
            "kernel_size=2",
            "must be int32"},
           {"bilinear_interp x=float32[1,1,2,2] out_h=4", "out_w"},
           {"bilinear_interp x=float32[1,1,2,2] scale=0.1", "cannot be resampled to 0"},
           {"bilinear_interp x=float32[1,1,2,2] scale=-2.0", "above 0"},
           {"bilinear_interp x=float32[1,1,2,2] scale=1e30", "at most"},
           {"bilinear_interp x=float32[1,1,2,2] scale=2 out_h=5", "give one of the two"},
           {"nearest_interp x=float32[1,1,2] scale=2 nearest_mode=up", "round_prefer_ceil"},
           {"batch_norm x=float32[4]", "a batch and channels"},
           {"batch_norm x=float32[4,2] is_test=true", "running 'mean'"},
           {"batch_norm x=float32[4,2] mean=float32[2]", "or neither"},
           {"batch_norm x=float32[4,2] momentum=2", "from 0 to 1"},
           {"batch_norm x=float32[4,2] epsilon=-1", "at least 0"},
           {"batch_norm x=float32[1,2] unbiased_variance=true", "two values"},
           {"batch_norm_grad x=float32[4,2] out_grad=float32[4,2]", "'saved_mean'"},
           {"fused_bn_add_activation_grad x=float32[4,2] saved_mean=float32[2] "
            "saved_variance=float32[2] out_grad=float32[4,2] act_type=silu",
            "'z'"},
           {"group_norm x=float32[1,6,2]", "groups must be at least 1"},
           {"group_norm x=float32[1,6,2] groups=4", "6 channels do not divide into 4"},
           {"rms_norm x=float32[2,4] normalized_shape=3", "the end of x's shape"},
           {"concat x[0]=float32[2,3] x[1]=float32[2,4]", "tensor 1 has shape [2,4]"},
           {"concat x[0]=float32[]", "0-D"},
           {"split x=float32[5] sections=[2,2]", "add up to the axis's size, 5"},
           {"split x=float32[5] sections=[-1,-1]", "one may be -1"},
           {"split_with_num x=float32[5] num=2", "2 equal parts"},
           {"split_with_num x=float32[0] num=4000000000", "num must be from 1 to 1024"},
           {"pad x=float32[2,2] paddings=[1,1]", "1 or 4 values"},
           {"pad x=float32[2] paddings=[-2,-1]", "crop more"},
           {"pad3d x=float32[1,1,2] paddings=-1 mode=reflect", "only a constant"},
           {"pad3d x=float32[1,1,0] paddings=1 mode=replicate", "at most 0"},
           {"pixel_shuffle x=float32[1,6,2,2] upscale_factor=2", "multiple of 4"},
           {"cross_entropy_with_softmax input=float32[2,3] label=float32[2]", "soft_label"},
           {"cross_entropy_with_softmax input=float32[2,3] label=int64[3]",
            "'label' must have shape [2]"},
           {"prelu x=float32[2,3,4] alpha=float32[4] mode=channel", "[1,3,1]"},
           {"split_grad out_grad[0]=float32[1] out_grad[1]=float32[3] sections=[2,2]",
            "'out_grad[0]' must have shape [2]"},
           {"round x=int32[2] decimals=-1", "cast x"},
           {"pow x=int32[2] y=0.5", "must be whole"}})
    EXPECT_TRUE(Refuses([&] { Outputs(each.first); }, {each.second})) << each.first;
}

}  // namespace
}  // namespace phi::testing
