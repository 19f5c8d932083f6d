// The layer and RMS norms, and their gradients.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

using RowNorms = LayerTest;

TEST_P(RowNorms, MatchTheReferenceBothWays) {
  constexpr double kEpsilon = 0.01;
  ForEachTrial(80, [&] {
    const std::int64_t size = OneOf({1, 3, 16, 33, 96, 768, 1031, 20000});
    const std::int64_t rows = Between(random_, 1, std::min<std::int64_t>(40000 / size, 700));
    const Dims shape = {rows, 1, size};
    const bool centres = Flip();
    const bool is_affine = random_() % 4 != 0;
    const Array x = Draw(shape, -1, 3);
    const Array out_grad = Draw(shape);
    const Array scale = is_affine ? Draw({size}) : FilledArray({size}, 1);
    const Array bias = is_affine && centres ? Draw({size}) : FilledArray({size}, 0);
    Array out = x, x_grad = x;
    Array mean = FilledArray({rows}, 0), variance = mean, inverse = mean, level = mean, tilt = mean;
    Array scale_grad = FilledArray({size}, 0), bias_grad = scale_grad;
    const auto for_each = [&](const auto& visit) {
      for (std::int64_t i = 0; i < rows * size; ++i) visit(i, i / size, i % size);
    };
    const auto unit = [&](auto i, auto row) {
      return (x.values[i] - mean.values[row]) * inverse.values[row];
    };
    const auto count = static_cast<Real>(size);
    if (centres) for_each([&](auto i, auto row, auto) { mean.values[row] += x.values[i] / count; });
    for_each([&](auto i, auto row, auto) {
      variance.values[row] += std::norm(x.values[i] - mean.values[row]) / count;
    });
    for_each([&](auto i, auto row, auto column) {
      inverse.values[row] = 1 / std::sqrt(variance.values[row].real() + kEpsilon);
      out.values[i] = unit(i, row) * scale.values[column] + bias.values[column];
      scale_grad.values[column] += out_grad.values[i] * unit(i, row);
      bias_grad.values[column] += out_grad.values[i];
      if (centres) level.values[row] += out_grad.values[i] * scale.values[column] / count;
      tilt.values[row] += out_grad.values[i] * scale.values[column] * unit(i, row) / count;
    });
    for_each([&](auto i, auto row, auto column) {
      x_grad.values[i] = (out_grad.values[i] * scale.values[column] - level.values[row] -
                          unit(i, row) * tilt.values[row]) *
                         inverse.values[row];
    });

    const DType wide = ComputeDType(dtype_);
    const std::string op = centres ? "layer_norm" : "rms_norm";
    const std::vector<Attribute> attributes = {
        {"epsilon", kEpsilon},
        centres ? Attribute{"begin_norm_axis", 1} : Attribute{"normalized_shape", Dims{1, size}}};
    std::vector<Tensor> inputs = {Given(x)};
    std::vector<std::optional<ExpectedOutput>> outputs = {RoundedOnce(dtype_, out, 4)};
    std::vector<std::optional<ExpectedOutput>> gradients = {RoundedOnce(dtype_, x_grad, 10)};
    std::vector<Tensor> saved;
    const DType usual = OneOf({wide, dtype_});
    const auto add = [&](const Array& parameter, const Array& gradient, const Array& statistic) {
      const DType own = random_() % 4 != 0 ? usual : wide;
      inputs.push_back(is_affine ? Upload(own, parameter) : Tensor());
      outputs.emplace_back(RoundedOnce(wide, statistic, 1));
      gradients.push_back(is_affine ? std::optional(RoundedOnce(own, gradient, 4 * std::sqrt(rows)))
                                    : std::nullopt);
      saved.push_back(Upload(wide, statistic));
    };
    add(scale, scale_grad, centres ? mean : inverse);
    if (centres) add(bias, bias_grad, variance);
    ExpectFromEveryKernel(op, inputs, attributes, outputs, NextLayout());
    inputs.insert(inputs.end(), saved.begin(), saved.end());
    inputs.push_back(Given(out_grad));
    ExpectFromEveryKernel(op + "_grad", inputs, attributes, gradients, NextLayout());
    if (!centres || !IsHalf(dtype_)) return;

    // The mixed forms take the same x as a sum, and add the same array to x's gradient.
    const bool adds = Flip();
    const Array more = adds ? Draw(shape) : FilledArray(shape, 0);
    Array rest = x;
    for_each([&](auto i, auto, auto) {
      rest.values[i] -= more.values[i];
      x_grad.values[i] += more.values[i];
    });
    outputs.insert(outputs.begin() + 1, RoundedOnce(wide, x, 4));
    ExpectFromEveryKernel("mixed_layer_norm",
                          {Floats(rest), inputs[1], inputs[2], adds ? Given(more) : Tensor()},
                          {attributes[0], attributes[1], {"dtype", dtype_}}, outputs, NextLayout());
    inputs[0] = Floats(x, NextLayout());
    inputs.push_back(adds ? Floats(more) : Tensor());
    gradients[0] = RoundedOnce(wide, x_grad, 10);
    ExpectFromEveryKernel("mixed_layer_norm_grad", inputs, attributes, gradients, NextLayout());
  });
}

TEST_P(RowNorms, CountEveryRowOfAHigherRank) {
  const Dims shape = {3, 343, 4};
  const Tensor x = Floats(BroadcastTo({{4}, {-1, -1, 1, 1}}, shape));
  const RowNormOptions options = {Floats(FilledArray({4}, 1)), Floats(FilledArray({4}, 0)), 0};
  SavedStatistics saved;
  LayerNorm(context_, x, options, &saved);
  Tensor x_grad, scale_grad, bias_grad;
  LayerNormGrad(context_, x, saved, Floats(BroadcastTo({{4}, {1, 0, 0, 0}}, shape)), options,
                {&x_grad, &scale_grad, &bias_grad});
  EXPECT_TRUE(Near(Download(x_grad), BroadcastTo({{4}, {0.5, -0.5, 0, 0}}, shape)));
  EXPECT_TRUE(Holds(scale_grad, {-1029, 0, 0, 0}));
  EXPECT_TRUE(Holds(bias_grad, {1029, 0, 0, 0}));
}

TEST_P(RowNorms, TakeHugeValuesAndNoRows) {
  EXPECT_TRUE(Holds(RmsNorm(context_, Floats({{2}, {-0x1p100, 0x1p100}}), {}), {-1, 1}));
  const Tensor empty = Floats({{0, 2}, {}});
  const RowNormOptions options = {Floats({{2}, {1, 1}})};
  SavedStatistics saved;
  Tensor x_grad, scale_grad;
  RmsNorm(context_, empty, options, &saved);
  RmsNormGrad(context_, empty, saved, empty, options, {&x_grad, &scale_grad});
  EXPECT_TRUE(Holds(scale_grad, {0, 0}));
}

PHI_TEST_ON_ALL_TARGETS(RowNorms);

}  // namespace
}  // namespace phi::testing
