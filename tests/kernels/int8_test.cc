// int8 products and convolutions, beside references that are exact.

#include "tests/support/conv_case.h"
#include "tests/support/matmul_case.h"
#include "tests/support/trials_test.h"

namespace phi::testing {
namespace {

class Int8 : public TrialsTest {
 protected:
  ConvCase RandomConv2d() {
    while (true) {
      ConvCase c =
          RandomConvCase(random_, kAllConvClasses[random_() % kAllConvClasses.size()], 8e6);
      if (!c.transposed && c.size.size() == 2) return c;
    }
  }

  // Half of the arrays hold only -128 and 127, of which two products overflow 16 bits.
  Array Draw(const Dims& shape) {
    Array array = RandomArray(random_, DType::kInt8, shape, INT8_MIN, INT8_MAX);
    if (Flip()) {
      for (Value& value : array.values) value = value.real() < 0 ? INT8_MIN : INT8_MAX;
    }
    return array;
  }

  Tensor Place(const Array& array, DType dtype = DType::kInt8) {
    return Upload(dtype, array, NextLayout());
  }

  // `row_shape` and `channel_shape` say how the scales line up with the sums.
  void ExpectScaled(std::string_view op, std::vector<Tensor> inputs,
                    std::vector<Attribute> attributes, Array sums, std::int64_t terms,
                    const Dims& row_scale_shape, const Dims& row_shape, const Dims& channel_shape) {
    const auto add_input = [&](const Dims& shape, const Dims& aligned, double low, double high) {
      const Array drawn = RandomArray(random_, DType::kFloat32, shape, low, high);
      inputs.push_back(Place(drawn, DType::kFloat32));
      return BroadcastTo({aligned, drawn.values}, sums.shape).values;
    };
    const Dims channels = {NumElements(channel_shape)};
    const double spread = std::sqrt(static_cast<double>(terms + 1));
    const auto row_scales =
        Flip() ? add_input(row_scale_shape, row_shape, 0.5, 2) : add_input({}, {}, 0.5, 2);
    const auto column_scales = Flip() ? add_input(channels, channel_shape, 1 / spread, 2 / spread)
                                      : add_input({1}, {}, 1 / spread, 2 / spread);
    std::vector<Value> biases(sums.values.size());
    if (Flip()) {
      biases = add_input(channels, channel_shape, -1, 1);
    } else {
      inputs.emplace_back();
    }
    const auto activation = static_cast<Activation>(Flip() ? 0 : random_() % 9);
    for (std::size_t i = 0; i < sums.values.size(); ++i)
      sums.values[i] = Activate(
          activation,
          (sums.values[i] * row_scales[i] * column_scales[i] / Real{127 * 127} + biases[i]).real());
    attributes.insert(attributes.end(),
                      {{"activation", ToString(activation)}, {"fuse_alpha", 0.125}});

    const DType dtype = OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kInt8});
    if (dtype != DType::kInt8) {
      attributes.push_back({"out_dtype", dtype});
      return ExpectFromEveryKernel(op, inputs, attributes, {RoundedOnce(dtype, sums, 1)},
                                   NextLayout());
    }
    const bool ties_away = Flip();
    attributes.push_back({"round_type", ties_away ? 1 : 0});
    const auto out_scales = add_input({1}, {}, 1, 3);
    for (std::size_t i = 0; i < sums.values.size(); ++i)
      sums.values[i] = std::clamp<Real>((sums.values[i] * Real{127} / out_scales[i]).real(),
                                        ties_away ? -127 : -128, 127);
    ExpectFromEveryKernel(op, inputs, attributes, {ExpectedOutput{dtype, sums, {0, 0.5001}}},
                          NextLayout());
  }

  void ExpectExact(const MatmulCase& c) {
    const Array x = Draw(c.x_shape());
    const Array y = Draw(c.y_shape());
    ExpectFromEveryKernel("matmul", {Place(x), Place(y)}, c.attributes(),
                          {ExpectedOutput{DType::kInt32, c.Forward(x, y)}}, NextLayout());
  }

  void ExpectScaled(const MatmulCase& c) {
    const Array x = Draw(c.x_shape());
    const Array y = Draw(c.y_shape());
    Dims rows = Flip() ? c.batch() : Dims();
    Dims aligned = rows;
    rows.push_back(c.rows);
    if (!c.x_is_vector) aligned.push_back(c.rows);
    if (!c.y_is_vector) aligned.push_back(1);
    ExpectScaled("quantized_matmul", {Place(x), Place(y)}, c.attributes(), c.Forward(x, y), c.terms,
                 rows, aligned, c.y_is_vector ? Dims() : Dims{c.columns});
  }
};

TEST_P(Int8, MatmulIsExact) {
  UntilEveryCandidateRan("matmul", {DType::kInt8},
                         {"int8_depthwise", "int8_winograd", "int8_small_window", "int8_dp4a"},
                         [&] { ForTrials(90, [&] { ExpectExact(RandomMatmulCase(random_)); }); });
}

TEST_P(Int8, MatmulScalesItsSums) {
  ForTrials(120, [&] { ExpectScaled(RandomMatmulCase(random_)); });
}

// More tiles than a GPU has multiprocessors, and more steps than a ring has stages.
TEST_P(Int8, MatmulOfManyTilesIsRight) {
  ExpectExact({.x_batch = {150},
               .y_batch = {150},
               .rows = 3,
               .columns = 272,
               .terms = 16,
               .transpose_y = true});
  ForTrials(device().is_cuda() ? 8 : 1, [&] {
    ExpectScaled({.x_batch = {2, 1},
                  .y_batch = {70},
                  .rows = 9,
                  .columns = 144,
                  .terms = 48,
                  .transpose_y = true});
    ExpectScaled({.rows = 140, .columns = 528, .terms = 784, .transpose_y = true});
  });
}

TEST_P(Int8, LongSumsOfExtremesAreExact) {
  for (const std::int64_t terms : {1023, 65536, 131071}) {
    for (const auto& [a, b] : {std::pair(-128, -128), {-128, 127}, {127, -128}, {127, 127}}) {
      const auto filled = [&](std::int64_t lines, int value) {
        return Place(FilledArray({}, value)).AsStrided({lines, terms}, {0, 0});
      };
      ExpectFromEveryKernel(
          "matmul", {filled(2, a), filled(terms < 2000 ? 144 : 3, b)}, {{"transpose_y", true}},
          {ExpectedOutput{DType::kInt32, FilledArray({2, terms < 2000 ? 144 : 3},
                                                     static_cast<Real>(terms * a * b))}});
    }
  }
}

TEST_P(Int8, SumsPastInt32AreScaledRightOrRefused) {
  constexpr std::int64_t kTerms = 140000;
  const Tensor ones = Place(FilledArray({}, 127)).AsStrided({2, kTerms, 1, 1}, {0, 0, 0, 0});
  const Tensor rows = ones.AsStrided({2, kTerms}, {0, 0});
  const Tensor scale = Upload(DType::kFloat32, FilledArray({1}, 1));
  const auto sums = [](const Dims& shape) {
    return ExpectedOutput{DType::kFloat32, FilledArray(shape, kTerms), {1e-6}};
  };
  ExpectFromEveryKernel("quantized_matmul", {rows, rows, scale, scale}, {{"transpose_y", true}},
                        {sums({2, 2})});
  ExpectFromEveryKernel("quantized_conv2d", {ones, ones, scale, scale}, {}, {sums({2, 2, 1, 1})});
  for (const Signature& signature : {SignatureOf("matmul", {rows, rows}, {{"transpose_y", true}}),
                                     SignatureOf("conv2d", {ones, ones})})
    EXPECT_TRUE(Refuses([&] { Plan(context_, signature); }, {"140000", "int32", "131071"}));
}

TEST_P(Int8, ConvIsExact) {
  UntilEveryCandidateRan("conv2d", {DType::kInt8}, {}, [&] {
    ForTrials(120, [&] {
      const ConvCase c = RandomConv2d();
      const Array input = Draw(c.input_shape());
      const Array filter = Draw(c.filter_shape());
      ExpectFromEveryKernel(c.in_channels == 1 && Flip() ? "depthwise_conv2d" : "conv2d",
                            {Place(input), Place(filter)}, c.attributes(),
                            {ExpectedOutput{DType::kInt32, c.Forward(input, filter)}},
                            NextLayout());
    });
  });
}

TEST_P(Int8, ConvScalesItsSums) {
  ForTrials(120, [&] {
    const ConvCase c = RandomConv2d();
    const Array input = Draw(c.input_shape());
    const Array filter = Draw(c.filter_shape());
    ExpectScaled("quantized_conv2d", {Place(input), Place(filter)}, c.attributes(),
                 c.Forward(input, filter), c.in_channels * NumElements(c.taps), {c.batch},
                 {c.batch, 1, 1, 1}, {c.groups * c.out_channels, 1, 1});
  });
}

TEST_P(Int8, EqualImagesWithScalesOfTheirOwnGiveEqualResults) {
  constexpr std::int64_t kImages = 7;
  const Array images = BroadcastTo(Draw({1, 32, 13, 13}), {kImages, 32, 13, 13});
  const Tensor input = Upload(DType::kInt8, images, Layout::kChannelsLast);
  const Tensor filter = Upload(DType::kInt8, Draw({32, 32, 3, 3}));
  const Tensor scales = Upload(DType::kFloat32, FilledArray({kImages}, 0.37F));
  const Tensor channels =
      Upload(DType::kFloat32, RandomArray(random_, DType::kFloat32, {32}, 1, 2));
  const std::vector<Input> inputs = {input, filter, scales, channels, channels};
  const Signature signature = SignatureOf("quantized_conv2d", inputs, {{"paddings", 1}});
  ContextOptions options = Options();
  for (const std::string& kernel : AcceptingCandidates(context_, signature)) {
    options.force_kernel = kernel;
    Context context(options);
    Tensor out;
    Call(context, "quantized_conv2d", inputs, {{"paddings", 1}}, {&out});
    const std::vector<Value> values = Download(out).values;
    EXPECT_TRUE(
        std::equal(values.begin() + std::ssize(values) / kImages, values.end(), values.begin()))
        << kernel;
  }
}

// Hopper's tiles run on through the rows and the images, and take several steps for each tap.
TEST_P(Int8, ConvOfManyChannelsIsRight) {
  ForTrials(device().is_cuda() ? 60 : 2, [&] {
    ConvCase c{.batch = Between(random_, 1, 5),
               .groups = OneOf({1, 1, 2}),
               .in_channels = OneOf({32, 40, 96, 144}),
               .out_channels = OneOf({48, 50, 144})};
    for (int axis = 0; axis < 2; ++axis) {
      c.taps.push_back(Between(random_, 1, 3));
      c.dilations.push_back(OneOf({1, 1, 3}));
      c.strides.push_back(OneOf({1, 1, 2, 3}));
      c.size.push_back((c.taps[axis] - 1) * c.dilations[axis] + OneOf({1, 2, 7, 12}));
      for (int side = 0; side < 2; ++side) c.paddings.push_back(Between(random_, 0, 3));
    }
    const Array input = Draw(c.input_shape());
    const Array filter = Draw(c.filter_shape());
    ExpectScaled("quantized_conv2d", {Place(input), Place(filter)}, c.attributes(),
                 c.Forward(input, filter), c.in_channels * NumElements(c.taps), {c.batch},
                 {c.batch, 1, 1, 1}, {c.groups * c.out_channels, 1, 1});
  });
}

TEST_P(Int8, RequantizingRoundsTiesByItsType) {
  constexpr std::int64_t kColumns = 144;
  const std::vector<Value> ties = {0.5, 1.5, 2.5, -0.5, -2.5, -127.5, 300, NAN};
  const std::array<std::vector<Value>, 2> rounded = {
      {{0, 2, 2, 0, -2, -128, 127, 0}, {1, 2, 3, -1, -3, -127, 127, 0}}};
  const auto repeated = [&](const std::vector<Value>& values) {
    return BroadcastTo({{8}, values}, {kColumns / 8, 8}).values;
  };
  const Tensor unit = Place(FilledArray({}, 127), DType::kFloat32);
  for (const int type : {0, 1}) {
    ExpectFromEveryKernel("quantized_matmul",
                          {Place(FilledArray({1, 16}, 0)), Place(FilledArray({16, kColumns}, 1)),
                           unit, unit, Place({{kColumns}, repeated(ties)}, DType::kFloat32), unit},
                          {{"round_type", type}},
                          {ExpectedOutput{DType::kInt8, {{1, kColumns}, repeated(rounded[type])}}});
  }
}

PHI_TEST_ON_ALL_TARGETS(Int8);

}  // namespace
}  // namespace phi::testing
