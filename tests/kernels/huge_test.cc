// Tensors past 2^31 elements. These need about 14 GB.
#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Huge : public TargetTest {
 protected:
  // Element i is i modulo a prime, less 3, so that a wrapped index reads another value.
  Tensor Patterned(DType dtype, const Dims& shape, const Dims& strides = {}) {
    constexpr std::int64_t kPeriod = 7 * 1021;
    Array period = FilledArray({kPeriod}, 0);
    for (std::int64_t i = 0; i < kPeriod; ++i) period.values[i] = static_cast<Real>(i % 7 - 3);
    Tensor storage =
        context_.Allocate({dtype, {NumElements(shape) / kPeriod + 1, kPeriod}, {}, device()});
    Cast(context_, Upload(dtype, period).AsStrided(storage.shape(), {0, 1}), dtype, &storage);
    return storage.AsStrided(shape, strides);
  }

  // A packed copy of the far corner.
  Tensor Corner(const Tensor& tensor, const Dims& shape) {
    std::int64_t offset = 0;
    for (int dim = 0; dim < shape.size(); ++dim)
      offset += (tensor.shape()[dim] - shape[dim]) * tensor.strides()[dim];
    return Cast(context_, tensor.AsStrided(shape, tensor.strides(), offset), tensor.dtype());
  }

  // The far corner of a convolution's output equals the convolution of the input's far corner.
  void ExpectCornerRight(const ConvFunction& conv, const Tensor& input, const Tensor& filter,
                         const Dims& corner, const ConvOptions& options = {}) {
    const Tensor expected = conv(context_, Corner(input, corner), filter, options);
    EXPECT_TRUE(Near(Download(Corner(conv(context_, input, filter, options), expected.shape())),
                     Download(expected)));
  }

  Tensor Integers(DType dtype, const Dims& shape) {
    return Upload(dtype, RandomArray(random_, DType::kInt8, shape, -3, 3));
  }
};

TEST_P(Huge, ElementwiseOpsAndGradients) {
  const Tensor x = Patterned(DType::kFloat16, {33, 8192, 8197});
  const Tensor y = Integers(DType::kFloat16, {33, 1, 1});
  const Dims corner = {2, 3, 50};
  const Tensor product = Multiply(context_, x, y);
  EXPECT_TRUE(Near(Download(Corner(product, corner)),
                   Download(Multiply(context_, Corner(x, corner), Corner(y, {2, 1, 1})))));
  Tensor y_grad;
  Call(context_, "add_grad", {x, y, x}, {}, {nullptr, &y_grad});
  Array expected = FilledArray(y.shape(), 0);
  const std::int64_t plane = x.strides()[0];
  for (std::int64_t item = 0; item < 33; ++item) {
    for (std::int64_t i = 0; i < plane % 7; ++i)
      expected.values[item] += static_cast<Real>((item * plane + i) % 7 - 3);
  }
  EXPECT_TRUE(Near(Download(y_grad), expected));
}

TEST_P(Huge, LayersOfManySamples) {
  const Tensor x = Patterned(DType::kFloat16, {2050, 4, 512, 512});
  const Dims sample = {1, 4, 512, 512};
  const auto expect_last_right = [&](const auto& layer) {
    const Tensor expected = layer(Corner(x, sample));
    EXPECT_TRUE(Near(Download(Corner(layer(x), expected.shape())), Download(expected), {1e-3}));
  };
  expect_last_right([&](const Tensor& t) { return Sum(context_, t, {{1, 3}}); });
  expect_last_right([&](const Tensor& t) { return Argmax(context_, t, {2}); });
  expect_last_right([&](const Tensor& t) { return GroupNorm(context_, t, {.groups = 2}); });
  expect_last_right([&](const Tensor& t) { return RmsNorm(context_, t, {}); });
  expect_last_right([&](const Tensor& t) { return LogSoftmax(context_, t, 1); });
  expect_last_right([&](const Tensor& t) { return BilinearInterp(context_, t, {{513, 512}}); });
  expect_last_right([&](const Tensor& t) { return Pad3d(context_, t, {{1}, "reflect"}); });
  expect_last_right([&](const Tensor& t) {
    Tensor x_grad;
    MaxPool.Grad(context_, t, t, {{3}, {1}, {1}}, &x_grad);
    return x_grad;
  });
}

TEST_P(Huge, ConvolutionOfAHugeInput) {
  Tensor input = context_.Allocate({DType::kFloat16, {1, 130, 4096, 4096}, {}, device()});
  Cast(context_, Upload(DType::kFloat16, FilledArray({}, 1)).AsStrided(input.shape(), {0, 0, 0, 0}),
       DType::kFloat16, &input);
  const Tensor out = Conv2d(
      context_, input, Upload(DType::kFloat16, FilledArray({1, 130, 3, 3}, 1)), {.paddings = {1}});
  EXPECT_TRUE(
      Near(Download(Corner(out, {1, 1, 2, 3})), {{1, 1, 2, 3}, {1170, 1170, 780, 780, 780, 520}}));
}

TEST_P(Huge, ConvolutionWithAHugeOutput) {
  const Dims shape = {65, 8, 256, 256};
  for (const Dims& strides : {RowMajorStrides(shape), ChannelsLastStrides(shape)})
    ExpectCornerRight(Conv2d, Patterned(DType::kFloat16, shape, strides),
                      Integers(DType::kFloat16, {512, 8, 1, 1}), {1, 8, 5, 9});
}

TEST_P(Huge, DepthwiseConvolutionOfOneHugeItem) {
  const Dims shape = {1, 136, 4000, 4000};
  for (const Dims& strides : {RowMajorStrides(shape), ChannelsLastStrides(shape)})
    ExpectCornerRight(DepthwiseConv2d, Patterned(DType::kFloat16, shape, strides),
                      Integers(DType::kFloat16, {136, 1, 3, 3}), {1, 136, 9, 11}, {.groups = 136});
}

TEST_P(Huge, Conv3dPastFourGibibytes) {
  ExpectCornerRight(Conv3d, Patterned(DType::kFloat32, {1, 17, 400, 400, 400}),
                    Integers(DType::kFloat32, {2, 17, 1, 1, 1}), {1, 17, 2, 3, 5});
}

TEST_P(Huge, Int8ProductAndRowOps) {
  const Tensor x = Patterned(DType::kInt8, {(1 << 23) + 5, 256});
  const Tensor y = Integers(DType::kInt8, {256, 3});
  EXPECT_TRUE(Near(Download(Corner(Matmul(context_, x, y), {9, 3})),
                   Download(Matmul(context_, Corner(x, {9, 256}), y))));
  Tensor scores = Cast(context_, x, DType::kFloat16);
  const Array expected = Download(Softmax(context_, Corner(scores, {9, 256})));
  EXPECT_TRUE(Near(Download(AbsMax(context_, scores)), {{1}, {3}}));
  Softmax(context_, scores, -1, &scores);
  EXPECT_TRUE(Near(Download(Corner(scores, {9, 256})), expected));
}

PHI_TEST_ON_BOTH_DEVICES(Huge);

}  // namespace
}  // namespace phi::testing
