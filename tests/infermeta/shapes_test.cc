#include "tests/support/array.h"

namespace phi::testing {
namespace {

// In these problems "f" stands for float32.
Signature Parse(std::string problem) {
  for (std::size_t at = 0; (at = problem.find("=f[")) != std::string::npos;)
    problem.replace(at, 2, "=float32");
  return ParseProblem(problem);
}

TEST(Shapes, AreInferred) {
  const std::vector<std::pair<std::string, Dims>> rows = {
      {"add x=f[2,1,4] y=f[3,1]", {2, 3, 4}},
      {"add x=f[3] y=f[2,3,4] axis=1", {2, 3, 4}},
      {"add x=f[2,3,4] y=f[4,1] axis=2", {2, 3, 4}},
      {"add x=f[2,3,4] y=f[3] axis=-2", {2, 3, 4}},
      {"add x=f[-1,-1,1] y=f[5,1,-1]", {5, -1, -1}},
      {"elementwise_mul x=f[0,1] y=f[1,3]", {0, 3}},
      {"conv2d input=f[2,6,9,10] filter=f[4,3,3,2] groups=2 strides=[2,3] paddings=[1,0,2,1] "
       "dilations=[1,2]",
       {2, 4, 4, 4}},
      {"conv2d input=f[2,9,10,3] filter=f[4,3,3,3] data_format=nhwc padding_algorithm=same "
       "strides=2",
       {2, 5, 5, 4}},
      {"conv2d input=f[2,3,9,10] filter=f[4,3,3,3] padding_algorithm=VALID paddings=5 "
       "use_cudnn=true",
       {2, 4, 7, 8}},
      {"conv2d input=f[-1,-1,-1,10] filter=f[4,3,3,3]", {-1, 4, -1, 8}},
      {"conv3d input=f[1,4,5,6,2] filter=f[7,2,1,2,3] data_format=NDHWC", {1, 4, 4, 4, 7}},
      {"conv2d_transpose x=f[1,4,5,5] filter=f[4,3,3,3] groups=2 strides=2 padding_algorithm=SAME",
       {1, 6, 9, 9}},
      {"conv2d_transpose x=f[1,4,5,-1] filter=f[4,3,3,3] strides=2 output_padding=1",
       {1, 3, 12, -1}},
      {"conv2d_transpose x=f[1,4,5,-1] filter=f[4,3,3,3] strides=2 output_size=[12,7]",
       {1, 3, 12, 7}},
      {"conv1d_transpose x=f[1,4,5] filter=f[4,3,3] dilations=3 output_padding=2", {1, 3, 13}},
      {"conv2d_grad input=f[-1,3,5,5] filter=f[4,3,3,3] out_grad=f[-1,4,3,3]", {-1, 3, 5, 5}},
  };
  for (const auto& [problem, shape] : rows)
    EXPECT_EQ(InferMeta(Parse(problem)).front().shape, shape) << problem;
}

TEST(Shapes, AnOutputFollowsItsInputsMemoryOrder) {
  const Dims channels_last = {80, 1, 20, 4};
  EXPECT_EQ(InferMeta(Parse("add x=f[4,1,1] y=f[2,4,4,5]:[80,1,20,4]"))[0].strides, channels_last);
  EXPECT_EQ(InferMeta(Parse("conv2d input=f[2,3,4,5]:[60,1,15,3] filter=f[4,3,1,1]"))[0].strides,
            channels_last);
}

TEST(Shapes, BadOnesAreRefusedAlikeOnEveryDevice) {
  const std::vector<std::array<std::string, 3>> rows = {
      {"add", "x=f[2,3] y=f[2]", "do not broadcast"},
      {"add", "x=f[0] y=f[2]", "do not broadcast"},
      {"add", "x=f[2,3] y=f[3] axis=2", "axis must be from -2 to 1"},
      {"add", "x=f[2,3] y=f[2,1] axis=1", "axis must be -1 or 0"},
      {"add", "x=f[4294967296,1] y=f[4294967296]", "overflows 64 bits"},
      {"add_grad", "x=f[2] y=f[2] out_grad=f[3]", "'out_grad' must have shape [2], got [3]"},
      {"where", "condition=f[2] x=f[2] y=f[2]", "must be bool"},
      {"clip", "x=f[2] min=2 max=1", "min must be at most max"},
      {"conv2d", "input=f[1,3,4,4] filter=f[2,3,3,7] paddings=1",
       "spans 7 positions, but the padded input has only 6"},
      {"conv2d", "input=f[1,7,4,4] filter=f[2,3,3,3] groups=2",
       "7 channels do not divide into 2 groups"},
      {"conv2d", "input=f[1,6,4,4] filter=f[5,3,3,3] groups=2",
       "5 channels in dim 0 of the filter"},
      {"conv2d", "input=f[1,4,4,4] filter=f[2,3,3,3]", "the input has 4 channels"},
      {"conv2d", "input=f[1,3,4,4] filter=f[2,3,3,3] paddings=[0,-1]",
       "paddings must be at least 0, got [0,-1]"},
      {"conv2d", "input=f[1,3,4,4] filter=f[2,3,3,3] strides=0", "strides must be at least 1"},
      {"conv2d", "input=f[1,3,4,4] filter=f[2,3,3,3] groups=0", "groups must be from 1"},
      {"conv2d", "input=f[1,3,9,9] filter=f[2,3,3,3] dilations=2 padding_algorithm=SAME",
       "give explicit paddings"},
      {"conv2d", "input=f[1,3,4,4] filter=f[2,3,3,3] stride=2", "did you mean 'strides'"},
      {"conv2d", "input=f[1,3,4,4] filter=f[2,3,3,3] data_format=CHWN", "got 'CHWN'"},
      {"conv2d", "input=f[3,4,4] filter=f[2,3,3,3]", "must have rank 4"},
      {"conv2d_transpose", "x=f[1,2,4,4] filter=f[2,3,3,3] strides=2 output_size=[9,11]",
       "output_size must be from 9 to 10, got 11"},
      {"conv2d_transpose", "x=f[1,2,4,4] filter=f[2,3,3,3] strides=2 output_padding=2",
       "output_padding must be below 2"},
      {"fused_conv2d_add_act", "input=f[1,3,4,4] filter=f[2,3,3,3] bias=f[3]",
       "'bias' must have shape [2]"},
      {"fused_conv2d_add_act", "input=f[1,3,4,4] filter=f[2,3,3,3] activation=elu", "'elu'"},
  };
  for (const auto& row : rows) {
    for (const char* device : {" device=cpu ", " device=cuda:0 "})
      EXPECT_TRUE(Refuses([&] { InferMeta(Parse(row[0] + device + row[1])); }, {row[0], row[2]}));
  }
}

}  // namespace
}  // namespace phi::testing
