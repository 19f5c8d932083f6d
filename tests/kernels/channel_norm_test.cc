// The batch, group and instance norms, their fused forms and their gradients.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

constexpr double kEpsilon = 0.01;

/// y = activation(norm(x + before) * scale + bias + after), with its gradients.
struct Reference {
  void Compute() {
    const std::int64_t pixels = NumElements(x.shape) / x.shape[0] / x.shape[1];
    const auto size = static_cast<Real>(NumElements(x.shape)) / NumElements(mean.shape);
    const auto for_each = [&](const auto& visit) {
      for (std::int64_t i = 0; i < std::ssize(x.values); ++i)
        visit(i, i / pixels % x.shape[1], i / pixels / group % NumElements(mean.shape));
    };
    sum = out = x_grad = inner_grad = x;
    scale_grad = bias_grad = FilledArray(scale.shape, 0);
    for_each([&](auto i, auto, auto) { sum.values[i] += before.values[i]; });
    if (measures) {
      mean = variance = FilledArray(mean.shape, 0);
      for_each([&](auto i, auto, auto set) { mean.values[set] += sum.values[i] / size; });
      for_each([&](auto i, auto, auto set) {
        variance.values[set] += std::norm(sum.values[i] - mean.values[set]) / size;
      });
    }
    inverse = variance;
    for (Value& value : inverse.values) value = 1 / std::sqrt(value.real() + kEpsilon);
    const auto unit = [&](auto i, auto set) {
      return (sum.values[i] - mean.values[set]) * inverse.values[set];
    };
    Array level = FilledArray(mean.shape, 0);
    Array tilt = level;
    for_each([&](auto i, auto c, auto set) {
      const Real inner = (unit(i, set) * scale.values[c] + bias.values[c] + after.values[i]).real();
      out.values[i] = Activate(activation, inner);
      // Rounding may put an element on either side of a kink, so such a one gets no gradient.
      for (const Real kink : {-3, 0, 3, 6}) {
        if (std::abs(inner - kink) < 0.04) out_grad.values[i] = 0;
      }
      constexpr Real kStep = 0x1p-12;
      const auto rise = [&](Real step) {
        return Activate(activation, inner + step) - Activate(activation, inner - step);
      };
      const Value grad = inner_grad.values[i] =
          out_grad.values[i] * (8 * rise(kStep) - rise(2 * kStep)) / (12 * kStep);
      scale_grad.values[c] += grad * unit(i, set);
      bias_grad.values[c] += grad;
      if (!measures) return;
      level.values[set] += grad * scale.values[c] / size;
      tilt.values[set] += grad * scale.values[c] * unit(i, set) / size;
    });
    for_each([&](auto i, auto c, auto set) {
      x_grad.values[i] = (inner_grad.values[i] * scale.values[c] - level.values[set] -
                          unit(i, set) * tilt.values[set]) *
                         inverse.values[set];
    });
  }

  Array x, before, after, scale, bias, out_grad;
  std::int64_t group = 1;
  bool measures = true;
  Activation activation = Activation::kIdentity;
  /// Their shape says what the sets are.
  Array mean, variance;
  Array sum, out, inverse, x_grad, inner_grad, scale_grad, bias_grad;
};

class ChannelNorms : public LayerTest {
 protected:
  Reference DrawProblem() {
    Dims shape = {Between(random_, 1, 4), OneOf({1, 3, 6, 8, 24, 70})};
    for (std::int64_t axis = Between(random_, 0, 3); axis > 0; --axis)
      shape.push_back(OneOf({1, 2, 4, 7}));
    if (shape.size() > 2 && random_() % 4 == 0)
      shape[2] = std::max<std::int64_t>(shape[2] * 30000 / NumElements(shape), 1);
    // So many channels are settled by several tasks, and applied in several blocks.
    if (random_() % 12 == 0) shape = {2, 1190, 3, OneOf({1, 3})};
    Reference norm{.x = Draw(shape, -1, 3), .out_grad = Draw(shape)};
    norm.before = norm.after = FilledArray(shape, 0);
    const bool is_affine = random_() % 4 != 0;
    norm.scale = is_affine ? Draw({shape[1]}) : FilledArray({shape[1]}, 1);
    norm.bias = is_affine ? Draw({shape[1]}) : FilledArray({shape[1]}, 0);
    const DType usual = OneOf({ComputeDType(dtype_), dtype_});
    scale_ = is_affine ? Upload(usual, norm.scale) : Tensor();
    bias_ = is_affine ? Upload(random_() % 4 != 0 ? usual : dtype_, norm.bias) : Tensor();
    return norm;
  }

  Activation DrawActivation() {
    return static_cast<Activation>(Between(random_, 0, static_cast<int>(Activation::kHardswish)));
  }
  Tensor Reals(const Array& array) { return Upload(ComputeDType(dtype_), array); }
  Tensor Image(const Array& array) { return Given(Formatted(array)); }
  // 1 / sqrt(epsilon) can magnify an error tenfold.
  ExpectedOutput ImageOf(const Array& array) { return RoundedOnce(dtype_, Formatted(array), 10); }
  ExpectedOutput RealsOf(const Array& array) { return RoundedOnce(ComputeDType(dtype_), array, 1); }

  std::vector<std::optional<ExpectedOutput>> GradientsOf(const Reference& norm) {
    const auto of_parameter = [&](const Tensor& parameter,
                                  const Array& array) -> std::optional<ExpectedOutput> {
      if (!scale_.defined() || random_() % 8 == 0) return std::nullopt;
      const double terms = static_cast<double>(norm.x.values.size()) / array.values.size();
      return RoundedOnce(parameter.dtype(), array, 10 * std::sqrt(terms));
    };
    return {RoundedOnce(dtype_, Formatted(norm.x_grad), 40), of_parameter(scale_, norm.scale_grad),
            of_parameter(bias_, norm.bias_grad)};
  }

  Tensor Alternating(DType dtype, const Dims& shape, Real even, Real odd, Layout layout) {
    Array x = FilledArray(shape, even);
    for (std::size_t i = 1; i < x.values.size(); i += 2) x.values[i] = odd;
    return Upload(dtype, x, layout);
  }

  Tensor scale_;
  Tensor bias_;
};

TEST_P(ChannelNorms, BatchNormsMatchTheReference) {
  ForEachTrial(120, [&] {
    Reference norm = DrawProblem();
    const std::string op = OneOf({"batch_norm", "fused_batch_norm_act", "fused_bn_add_activation"});
    const Array old_mean = norm.mean = Draw(norm.scale.shape);
    const Array old_variance = norm.variance = Draw(norm.scale.shape, 0.5, 2);
    norm.measures = random_() % 4 != 0;
    const auto size = static_cast<Real>(norm.x.values.size()) / old_mean.values.size();
    const bool unbiased = size > 1 && Flip();
    std::vector<Attribute> attributes = {{"epsilon", kEpsilon},
                                         {"momentum", 0.75},
                                         {"data_format", format()},
                                         {"unbiased_variance", unbiased},
                                         {OneOf({"is_test", "use_global_stats"}), !norm.measures}};
    if (op != "batch_norm") {
      norm.activation = DrawActivation();
      attributes.insert(attributes.end(),
                        {{"act_type", ToString(norm.activation)}, {"fuse_alpha", 0.125}});
    }
    const bool adds = op == "fused_bn_add_activation";
    if (adds) norm.after = Draw(norm.x.shape);
    norm.Compute();
    Array new_mean = old_mean;
    Array new_variance = old_variance;
    for (std::size_t i = 0; norm.measures && i < new_mean.values.size(); ++i) {
      new_mean.values[i] += (norm.mean.values[i] - old_mean.values[i]) / Real{4};
      new_variance.values[i] +=
          (norm.variance.values[i] * (unbiased ? size / (size - 1) : 1) - old_variance.values[i]) /
          Real{4};
    }

    const Tensor x = random_() % 3 == 0
                         ? Upload(dtype_, Formatted(norm.x),
                                  OneOf({Layout::kSlicedChannelsLast, Layout::kShiftedSlice}))
                         : Image(norm.x);
    const Tensor none;
    std::vector<Tensor> inputs = {x, scale_, bias_};
    inputs.insert(op == "batch_norm" ? inputs.begin() + 1 : inputs.end(),
                  {Reals(old_mean), Reals(old_variance)});
    if (adds) inputs.insert(inputs.begin() + 1, Image(norm.after));
    ExpectFromEveryKernel(op, inputs, attributes,
                          {ImageOf(norm.out), RealsOf(new_mean), RealsOf(new_variance),
                           RealsOf(norm.mean), RealsOf(norm.inverse), std::nullopt},
                          NextLayout());

    inputs = {
        x, scale_, bias_, none, Reals(norm.mean), Reals(norm.inverse), none, Image(norm.out_grad)};
    auto expected = GradientsOf(norm);
    if (op == "batch_norm") {
      inputs.insert(inputs.begin() + 3, none);
      if (!norm.measures && Flip())
        inputs = {x,    scale_, bias_, Reals(old_mean), Reals(old_variance),
                  none, none,   none,  inputs.back()};
    } else if (adds) {
      // A smooth activation's slope is only as exact as the output that it is read from.
      const bool reads_out = Flip() && norm.activation <= (IsHalf(dtype_) ? Activation::kLeakyRelu
                                                                          : Activation::kTanh);
      inputs[3] = reads_out ? Image(norm.out) : none;
      inputs.push_back(reads_out ? none : Image(norm.after));
      expected.insert(expected.begin() + 1, ImageOf(norm.inner_grad));
    }
    ExpectFromEveryKernel(op + "_grad", inputs, attributes, expected, NextLayout());
  });
}

TEST_P(ChannelNorms, GroupAndInstanceNormsMatchTheReference) {
  ForEachTrial(120, [&] {
    Reference norm = DrawProblem();
    const std::string op = OneOf({"group_norm", "add_group_norm_silu", "instance_norm"});
    const bool is_fused = op == "add_group_norm_silu";
    const Dims& shape = norm.x.shape;
    std::vector<Attribute> attributes = {{"epsilon", kEpsilon}, {"data_format", format()}};
    norm.mean.shape = {shape[0] * shape[1]};
    if (op != "instance_norm") {
      norm.group = std::gcd(shape[1], OneOf<std::int64_t>({1, 2, 3, 35, 840}));
      norm.mean.shape = {shape[0], shape[1] / norm.group};
      attributes.push_back({"groups", norm.mean.shape[1]});
    }
    const bool adds = is_fused && Flip();
    if (adds) norm.before = RandomArray(random_, DType::kInt8, shape, -1, 1);
    if (is_fused) {
      norm.activation = DrawActivation();
      attributes.insert(attributes.end(),
                        {{"activation", ToString(norm.activation)}, {"fuse_alpha", 0.125}});
    }
    norm.Compute();
    const Array& spread = op == "instance_norm" ? norm.inverse : norm.variance;
    std::vector<Tensor> inputs = {Image(norm.x), scale_, bias_};
    std::vector<std::optional<ExpectedOutput>> expected = {ImageOf(norm.out), RealsOf(norm.mean),
                                                           RealsOf(spread)};
    if (is_fused) {
      inputs.insert(inputs.begin() + 1, adds ? Image(norm.before) : Tensor());
      expected.insert(expected.begin() + 1, adds ? std::optional(ImageOf(norm.sum)) : std::nullopt);
    }
    ExpectFromEveryKernel(op, inputs, attributes, expected, NextLayout());

    if (op == "group_norm") inputs.emplace_back();
    inputs.insert(inputs.end(), {Reals(norm.mean), Reals(spread), Image(norm.out_grad)});
    if (adds) {
      const Array more = Draw(shape);
      inputs.push_back(Image(more));
      for (std::size_t i = 0; i < more.values.size(); ++i) norm.x_grad.values[i] += more.values[i];
    }
    ExpectFromEveryKernel(op + "_grad", inputs, attributes, GradientsOf(norm), NextLayout());
  });
}

TEST_P(ChannelNorms, ALargeMeanOrSpreadCostsNoDigits) {
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    for (const auto& [dtype, mean, gap] : {std::tuple{DType::kFloat32, 4096.0, 0.5},
                                           {DType::kBFloat16, 5.0, 0.125},
                                           {DType::kFloat32, 0.0, 0x1p60},
                                           {DType::kFloat32, 0x1p23, 1.0}}) {
      const Tensor x = Alternating(dtype, {2, 2, 32, 32}, mean - gap, mean + gap, layout);
      const Real unit = Rounded(gap / std::sqrt(gap * gap + 1e-5), dtype).real();
      const Array expected = Download(Alternating(dtype, x.shape(), -unit, unit, layout));
      SavedStatistics saved;
      EXPECT_TRUE(Near(Download(BatchNorm(context_, x, {})), expected, {1e-6}));
      EXPECT_TRUE(Near(Download(InstanceNorm(context_, x, {})), expected, {1e-6}));
      EXPECT_TRUE(Near(Download(GroupNorm(context_, x, {}, &saved)), expected, {1e-6}));
      EXPECT_TRUE(Holds(saved.mean, {mean, mean}));
      EXPECT_TRUE(Holds(saved.variance, {gap * gap, gap * gap}));
    }
  }
}

// This gradient only stretches x, which the norm undoes.
TEST_P(ChannelNorms, ALargeSpreadCostsTheGradientNoTerm) {
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    const Dims shape = {2, 8, 8, 8};
    const Tensor x = Alternating(DType::kFloat32, shape, -0x1p60, 0x1p60, layout);
    SavedStatistics saved;
    BatchNorm(context_, x, {}, &saved);
    Tensor x_grad;
    BatchNormGrad(context_, x, saved,
                  Alternating(DType::kFloat32, shape, -0x1p-40, 0x1p-40, layout), {}, {&x_grad});
    EXPECT_TRUE(Near(Download(x_grad), FilledArray(shape, 0), {0, 0x1p-100 * 1e-6}));
  }
}

TEST_P(ChannelNorms, RunningStatisticsChangeInPlaceAndNotOnAnError) {
  const Tensor x = Floats({{4, 1, 1, 1}, {2, 4, 6, 8}});
  for (const auto& [unbiased, variance] : {std::pair{false, 1.4}, {true, 4.7 / 3}}) {
    BatchNormOptions options = {.running_mean = Floats({{1}, {0}}),
                                .running_variance = Floats({{1}, {1}}),
                                .epsilon = 0,
                                .unbiased_variance = unbiased};
    const double step = 1 / std::sqrt(5);
    EXPECT_TRUE(Holds(BatchNorm(context_, x, options), {-3 * step, -step, step, 3 * step}, 1e-6));
    BatchNorm(context_, Floats({{0, 1, 1, 1}, {}}), options);
    options.scale = Floats({{2}, {1, 1}});
    EXPECT_TRUE(Refuses([&] { BatchNorm(context_, x, options); }, {"'scale'", "[1]", "[2]"}));
    EXPECT_TRUE(Holds(options.running_mean, {0.5}, 1e-6));
    EXPECT_TRUE(Holds(options.running_variance, {variance}, 1e-6));
  }
}

TEST_P(ChannelNorms, HalfPrecisionGradientsKeepFloatSums) {
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    const Tensor x = Alternating(DType::kFloat16, {8, 3, 128, 128}, 0, 1, layout);
    const BatchNormOptions options = {Floats(FilledArray({3}, 1)), Floats(FilledArray({3}, 0))};
    SavedStatistics saved;
    BatchNorm(context_, x, options, &saved);
    Tensor x_grad, scale_grad, bias_grad;
    BatchNormGrad(context_, x, saved, Upload(DType::kFloat16, FilledArray(x.shape(), 1), layout),
                  options, {&x_grad, &scale_grad, &bias_grad});
    EXPECT_TRUE(Near(Download(x_grad), FilledArray(x.shape(), 0)));
    EXPECT_TRUE(Holds(scale_grad, {0, 0, 0}));
    EXPECT_TRUE(Holds(bias_grad, {131072, 131072, 131072}));
  }
}

TEST_P(ChannelNorms, AnInstanceOfOneElementGivesTheBias) {
  const Tensor x = Floats(Draw({2, 3, 1, 1}, -100, 100));
  const InstanceNormOptions options = {Floats(FilledArray({3}, 2.3)), Floats({{3}, {1, 2, 3}})};
  SavedStatistics saved;
  EXPECT_TRUE(Holds(InstanceNorm(context_, x, options, &saved), {1, 2, 3, 1, 2, 3}));
  Tensor x_grad, scale_grad;
  InstanceNormGrad(context_, x, saved, x, options, {&x_grad, &scale_grad});
  EXPECT_TRUE(Near(Download(x_grad), FilledArray(x.shape(), 0)));
  EXPECT_TRUE(Holds(scale_grad, {0, 0, 0}));
}

TEST_P(ChannelNorms, ANanStaysInItsSetAndEmptyTensorsHaveZeroGradients) {
  const Tensor x = Floats({{1, 2, 2}, {NAN, 1, 1, 3}}, Layout::kChannelsLast);
  EXPECT_TRUE(Holds(GroupNorm(context_, x, {.groups = 2, .epsilon = 0}), {NAN, NAN, -1, 1}));
  for (const Dims& shape : {Dims{0, 2, 3}, Dims{3, 2, 0}}) {
    const Tensor empty = Floats({shape, {}});
    const Tensor scale = Floats({{2}, {1, 1}});
    SavedStatistics batch, group;
    Tensor x_grad, scale_grad;
    BatchNorm(context_, empty, {scale}, &batch);
    BatchNormGrad(context_, empty, batch, empty, {scale}, {&x_grad, &scale_grad});
    EXPECT_TRUE(Holds(scale_grad, {0, 0}));
    GroupNorm(context_, empty, {1, scale}, &group);
    GroupNormGrad(context_, empty, group, empty, {1, scale}, {&x_grad, &scale_grad});
    EXPECT_TRUE(Holds(scale_grad, {0, 0}));
  }
}

TEST_P(ChannelNorms, FoldIntoTheWeightsOfManyLayers) {
  ForEachTrial(12, [&] {
    if (dtype_ == DType::kFloat64) return;
    const DType to = OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16});
    const bool is_plain = random_() % 4 != 0;
    std::vector<Tensor> tensors;
    std::vector<std::optional<ExpectedOutput>> expected;
    for (int left = OneOf({1, 32, 45}); left > 0; --left) {
      const std::int64_t channels = OneOf({1, 3, 16});
      Array weights = Draw({channels, OneOf({1, 5, 100}), OneOf({1, 3}), OneOf({1, 3})});
      const Array mean = Draw({channels}), variance = Draw({channels}, 0.5, 2);
      const Array scale = Draw({channels});
      Array bias = Draw({channels});
      tensors.push_back(is_plain ? Upload(dtype_, weights, Layout::kChannelsLast) : Given(weights));
      for (const Array& each : {mean, variance, scale, bias}) tensors.push_back(Given(each));
      const std::int64_t row = NumElements(weights.shape) / channels;
      for (std::int64_t c = 0; c < channels; ++c) {
        const Value factor = scale.values[c] / std::sqrt(variance.values[c] + Real{kEpsilon});
        for (std::int64_t i = 0; i < row; ++i) weights.values[c * row + i] *= factor;
        bias.values[c] -= mean.values[c] * factor;
      }
      for (const Array& each : {weights, bias}) expected.emplace_back(RoundedOnce(to, each, 2));
    }
    ExpectFromEveryKernel("fold_batch_norms", tensors, {{"epsilon", kEpsilon}, {"dtype", to}},
                          expected);
  });
  const Tensor pair = Floats({{2}, {1, 1}});
  EXPECT_TRUE(Refuses([&] { FoldBatchNorms(context_, std::vector(5, pair), DType::kFloat32, -5); },
                      {"epsilon"}));
  EXPECT_TRUE(Refuses(
      [&] {
        FoldBatchNorms(context_, {pair, pair}, DType::kFloat32);
      },
      {"mean, variance", "got 2"}));
  EXPECT_TRUE(Refuses(
      [&] {
        FoldBatchNorms(context_, {Floats({{1}, {1}}), pair, pair, pair, pair}, DType::kFloat32);
      },
      {"x[1] must have shape [1]"}));
}

PHI_TEST_ON_ALL_TARGETS(ChannelNorms);

}  // namespace
}  // namespace phi::testing
