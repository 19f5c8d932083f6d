// Products and convolutions of bytes with zero points, beside references that are exact.

#include "tests/support/conv_case.h"
#include "tests/support/matmul_case.h"
#include "tests/support/trials_test.h"

namespace phi::testing {
namespace {

class QLinear : public TrialsTest {
 protected:
  struct Factor {
    /// The bytes less their zero points.
    Array numbers;
    Tensor bytes;
    Tensor zero_point;
  };

  static Real LowestOf(DType dtype) { return dtype == DType::kInt8 ? INT8_MIN : 0; }

  Array DrawBytes(DType dtype, const Dims& shape) {
    const Real low = LowestOf(dtype);
    Array array = RandomArray(random_, dtype, shape, low, low + 255);
    // Trained weights are mostly small, and AVX2 has a quicker kernel for such.
    const unsigned extremes = OneOf({0, 3, 1000});
    for (Value& value : array.values) {
      if (extremes == 0) break;
      const Real centred = value.real() - low - 128;
      value = low + (random_() % 1000 < extremes ? (centred < 0 ? 0 : 255)
                                                 : 128 + std::trunc(centred / 2));
    }
    return array;
  }

  // The zero points may differ along `dim`, unless that is negative.
  Factor Draw(const Dims& shape, int dim = -1) {
    const DType dtype = OneOf({DType::kInt8, DType::kInt8, DType::kUInt8});
    Factor factor{DrawBytes(dtype, shape), {}, {}};
    factor.bytes = Upload(dtype, factor.numbers, NextLayout());
    if (Flip()) return factor;
    Dims aligned = Dims::Filled(shape.size(), 1);
    if (dim >= 0 && Flip()) aligned[dim] = shape[dim];
    const Array zero_points = DrawBytes(dtype, {NumElements(aligned)});
    factor.zero_point = Upload(dtype, zero_points, NextLayout());
    const Array spread = BroadcastTo({aligned, zero_points.values}, shape);
    for (std::size_t i = 0; i < spread.values.size(); ++i)
      factor.numbers.values[i] -= spread.values[i];
    return factor;
  }

  // `channel_shape` says how a vector of channels lines up with the sums.
  void Expect(std::string_view op, const Factor& x, const Factor& y,
              std::vector<Attribute> attributes, Array sums, std::int64_t terms,
              const Dims& channel_shape) {
    std::vector<Tensor> inputs = {x.bytes, y.bytes, {}, {}, {}, {}, x.zero_point, y.zero_point, {}};
    const auto expect = [&](const ExpectedOutput& output) {
      ExpectFromEveryKernel(op, inputs, attributes, {output}, NextLayout());
    };
    const DType dtype = OneOf({DType::kInt32, DType::kFloat32, DType::kInt8, DType::kUInt8});
    if (dtype == DType::kInt32) {
      attributes.push_back({"out_dtype", dtype});
      return expect({dtype, sums});
    }
    const auto add = [&](int input, const Dims& aligned, double low, double high) {
      const Array drawn = RandomArray(random_, DType::kFloat32, {NumElements(aligned)}, low, high);
      inputs[input] = Upload(DType::kFloat32, drawn, NextLayout());
      return BroadcastTo({aligned, drawn.values}, sums.shape).values;
    };
    const double step = 1e-2 / std::sqrt(static_cast<double>(terms + 1));
    const auto x_scales = add(2, {}, 0.01, 0.02);
    const auto y_scales = add(3, Flip() ? channel_shape : Dims(), step, 2 * step);
    const auto biases = add(4, channel_shape, -1, 1);
    const auto activation = OneOf(
        {Activation::kIdentity, Activation::kRelu, Activation::kRelu6, Activation::kHardswish});
    attributes.push_back({"activation", ToString(activation)});
    for (std::size_t i = 0; i < sums.values.size(); ++i)
      sums.values[i] =
          Activate(activation, (sums.values[i] * x_scales[i] * y_scales[i] + biases[i]).real());
    if (dtype == DType::kFloat32) return expect(RoundedOnce(dtype, sums, 1));
    const auto out_scales = add(5, {}, 0.02, 0.06);
    const Array zero_point = DrawBytes(dtype, {});
    inputs.back() = Upload(dtype, zero_point);
    for (std::size_t i = 0; i < sums.values.size(); ++i)
      sums.values[i] = std::clamp((sums.values[i] / out_scales[i] + zero_point.values[0]).real(),
                                  LowestOf(dtype), LowestOf(dtype) + 255);
    expect({dtype, sums, {0, 0.5001}});
  }

  // The reference pads the numbers with zeros, which is the zero point among the bytes.
  void ExpectConv(const ConvCase& c) {
    const Factor input = Draw(c.input_shape());
    const Factor filter = Draw(c.filter_shape(), 0);
    Dims channels = Dims::Filled(c.size.size() + 1, 1);
    channels[0] = c.groups * c.out_channels;
    Expect(c.size.size() == 1 ? "qlinear_conv1d" : "qlinear_conv2d", input, filter, c.attributes(),
           c.Forward(input.numbers, filter.numbers), c.in_channels * NumElements(c.taps), channels);
  }
};

TEST_P(QLinear, MatmulIsRight) {
  ForTrials(100, [&] {
    const MatmulCase c = RandomMatmulCase(random_);
    const Factor x = Draw(c.x_shape());
    const Factor y =
        Draw(c.y_shape(), c.y_is_vector ? -1 : c.y_shape().size() - (c.transpose_y ? 2 : 1));
    Expect("qlinear_matmul", x, y, c.attributes(), c.Forward(x.numbers, y.numbers), c.terms,
           c.y_is_vector ? Dims() : Dims{c.columns});
  });
}

TEST_P(QLinear, ConvIsRight) {
  ForTrials(300, [&] {
    const ConvCase c =
        RandomConvCase(random_, kAllConvClasses[random_() % kAllConvClasses.size()], 4e6);
    if (c.transposed || c.size.size() > 2) return;
    ExpectConv(c);
  });
}

TEST_P(QLinear, SmallSquareWindowsAreRight) {
  ForTrials(150, [&] {
    const bool is_depthwise = random_() % 3 != 0;
    const std::int64_t taps = is_depthwise ? OneOf({3, 5, 7}) : 3;
    const std::int64_t dilation = OneOf({1, 1, 2});
    ConvCase c{.batch = Between(random_, 1, 3),
               .groups = is_depthwise ? OneOf({3, 8, 22}) : OneOf({1, 1, 3}),
               .in_channels = is_depthwise ? 1 : Between(random_, 1, 4),
               .out_channels = is_depthwise ? 1 : OneOf({2, 4, 7}),
               .size = {taps + Between(random_, 0, 12), taps * dilation + Between(random_, 0, 6)},
               .taps = {taps, taps},
               .strides = {Between(random_, 1, 2), Between(random_, 1, 3)},
               .dilations = {1, dilation}};
    for (int side = 0; side < 4; ++side) c.paddings.push_back(Between(random_, 0, taps));
    // So that a GPU's threads each take several strips.
    if (device().is_cuda() && taps == 3 && c.in_channels == 1 && random_() % 8 == 0) {
      c.size = {60, 40000 / (c.batch * c.groups * c.out_channels)};
      c.strides = {1, 1};
    }
    ExpectConv(c);
  });
}

// The CPU slides these along bands of lines, in place if the channels are whole vectors.
TEST_P(QLinear, DepthwiseFiltersOfThreeLinesAreRight) {
  ForTrials(80, [&] {
    const std::int64_t across = OneOf({1, 2, 3, 3, 4});
    ConvCase c{.batch = Between(random_, 1, 2),
               .groups = OneOf({16, 21, 48, 80}),
               .in_channels = 1,
               .out_channels = 1,
               .size = {Between(random_, 3, 23), across + OneOf({0, 5, 14, 70})},
               .taps = {3, across},
               .strides = {Between(random_, 1, 2), OneOf({1, 1, 2, 5})},
               .dilations = {1, 1}};
    for (int side = 0; side < 4; ++side) c.paddings.push_back(OneOf({0, 1, 1, 7}));
    ExpectConv(c);
  });
}

TEST_P(QLinear, DenseThreeByThreeWindowsAreRight) {
  ForTrials(60, [&] {
    const std::int64_t in_channels = OneOf({1, 7, 16, 33, 227, 460});
    const std::int64_t side = in_channels > 100 ? 3 : 22;
    ConvCase c{.batch = Between(random_, 1, 3),
               .groups = OneOf({1, 1, 2}),
               .in_channels = in_channels,
               .out_channels = OneOf({1, 9, 24}),
               .taps = {3, 3},
               .strides = {1, 1},
               .dilations = {OneOf({1, 1, 2, 9}), OneOf({1, 1, 3})}};
    for (const std::int64_t dilation : c.dilations) {
      const std::int64_t before = Between(random_, 0, dilation + 1);
      const std::int64_t after = Between(random_, 0, dilation + 1);
      c.paddings.push_back(before);
      c.paddings.push_back(after);
      c.size.push_back(std::max<std::int64_t>(2 * dilation - before - after, 0) +
                       Between(random_, 1, side));
    }
    ExpectConv(c);
  });
}

// Winograd's whole numbers have the least room to spare where every product is the largest.
TEST_P(QLinear, WindowsOfExtremeBytesAreExact) {
  for (const std::int64_t channels : {226, 228, 1000}) {
    for (const Real weight : {-128, 127}) {
      const ConvCase c{.batch = 1,
                       .groups = 1,
                       .in_channels = channels,
                       .out_channels = 2,
                       .size = {6, 12},
                       .taps = {3, 3},
                       .strides = {1, 1},
                       .dilations = {1, 1},
                       .paddings = {0, 0, 0, 0}};
      Array x = FilledArray(c.input_shape(), -128);
      // The right half has the signs that the input's transform adds up.
      for (std::size_t i = 0; i < x.values.size(); ++i) {
        if (i % 12 >= 4 && (i % 12 == 6) != (i / 12 % 6 == 2)) x.values[i] = 127;
      }
      const Array filter = FilledArray(c.filter_shape(), weight);
      std::vector<Attribute> attributes = c.attributes();
      attributes.push_back({"out_dtype", DType::kInt32});
      ExpectFromEveryKernel("qlinear_conv2d",
                            {Upload(DType::kInt8, x), Upload(DType::kInt8, filter)}, attributes,
                            {ExpectedOutput{DType::kInt32, c.Forward(x, filter)}});
    }
  }
}

TEST_P(QLinear, TheLongestSumIsExactAndALongerOneIsRefused) {
  const Tensor top = Upload(DType::kUInt8, FilledArray({}, 255));
  const Tensor bottom = Upload(DType::kUInt8, FilledArray({}, 0));
  const auto inputs = [&](std::int64_t terms) {
    return std::vector<Tensor>{top.AsStrided({2, terms}, {0, 0}),
                               bottom.AsStrided({terms, 3}, {0, 0}),
                               {},
                               {},
                               {},
                               {},
                               bottom,
                               top};
  };
  ExpectFromEveryKernel("qlinear_matmul", inputs(33025), {{"out_dtype", DType::kInt32}},
                        {ExpectedOutput{DType::kInt32, FilledArray({2, 3}, -33025.0 * 255 * 255)}});
  const std::vector<Tensor> longer = inputs(33026);
  EXPECT_TRUE(
      Refuses([&] { QLinearMatmul(context_, longer[0], longer[1], {.out_dtype = DType::kInt32}); },
              {"33026", "int32"}));
}

TEST_P(QLinear, RoundsBeforeItAddsTheZeroPoint) {
  const Tensor one = Upload(DType::kFloat32, FilledArray({}, 1));
  const Tensor result = QLinearMatmul(context_, Upload(DType::kUInt8, FilledArray({1, 1}, 1)),
                                      Upload(DType::kInt8, {{1, 5}, {1, 3, 5, -1, -9}}),
                                      {.input = {Upload(DType::kFloat32, FilledArray({}, 0.5))},
                                       .out = {one, Upload(DType::kUInt8, FilledArray({}, 3))}});
  EXPECT_TRUE(Near(Download(result), {{1, 5}, {3, 5, 5, 3, 0}}));
}

TEST_P(QLinear, NamesWhatIsWrong) {
  const Tensor x = Upload(DType::kUInt8, FilledArray({2, 2}, 1));
  const Tensor signed_zero = Upload(DType::kInt8, FilledArray({}, 0));
  const Tensor one = Upload(DType::kFloat32, FilledArray({}, 1));
  const auto call = [&](QLinearEpilogue epilogue) {
    return [=, this] { QLinearMatmul(context_, x, x, epilogue); };
  };
  EXPECT_TRUE(Refuses(call({.weights = {one, signed_zero}}), {"'y' is uint8", "is int8"}));
  EXPECT_TRUE(Refuses(call({.input = {one, x}}), {"'x_zero_point' must hold one value"}));
  EXPECT_TRUE(Refuses(call({.out = {{}, signed_zero}}), {"needs an 'out_scale'"}));
  EXPECT_TRUE(Refuses(call({.input = {one}, .out_dtype = DType::kInt32}), {"takes no scale"}));
}

PHI_TEST_ON_ALL_TARGETS(QLinear);

}  // namespace
}  // namespace phi::testing
