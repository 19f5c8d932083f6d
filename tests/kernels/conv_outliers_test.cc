// NaN, infinity and outliers stay in their windows, in every kernel and pass.
#include "tests/support/conv_case.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

enum Operand : std::uint8_t { kInput, kFilter, kOutput };

// The input, the filter and the output's gradient.
using Arrays = std::array<Array, 3>;

ConvCase ThreeByThree(std::int64_t groups, std::int64_t channels, std::int64_t side) {
  return {.groups = groups,
          .in_channels = channels,
          .out_channels = channels,
          .size = {side, side},
          .taps = {3, 3},
          .strides = {1, 1},
          .dilations = {1, 1},
          .paddings = {1, 1, 1, 1},
          .output_padding = {0, 0}};
}

Array Reference(const ConvCase& c, Operand result, const Arrays& arrays) {
  if (result == kOutput) return c.Forward(arrays[kInput], arrays[kFilter]);
  return result == kInput ? c.InputGrad(arrays[kFilter], arrays[kOutput])
                          : c.FilterGrad(arrays[kInput], arrays[kOutput]);
}

// The factor that has windows, and so padding.
Operand Windowed(const ConvCase& c, Operand result) {
  if (result == kFilter) return c.transposed ? kOutput : kInput;
  return result == kOutput ? kInput : kOutput;
}

class ConvOutliers : public TargetTest {
 protected:
  // Every sum is of size 1 or more.
  Arrays Noise(const ConvCase& c, DType dtype) {
    const double weight = 3 / std::sqrt(static_cast<double>(c.in_channels * NumElements(c.taps)));
    return {RandomArray(random_, dtype, c.input_shape()),
            RandomArray(random_, dtype, c.filter_shape(), -weight, weight),
            RandomArray(random_, dtype, c.output_shape())};
  }

  // A corner is in the fewest windows.
  Value& Somewhere(Array& array) {
    const std::int64_t plane = RowMajorStrides(array.shape)[1];
    const std::int64_t index = Between(random_, 0, std::ssize(array.values) - 1);
    return array.values[index / plane * plane + OneOf<std::int64_t>({0, plane - 1, index % plane})];
  }

  // Calls check(result) for each candidate that accepts the pass.
  template <class Check>
  void ForEachKernel(const ConvCase& c, Operand result, DType dtype, const Arrays& arrays,
                     const Check& check) {
    const Layout layout = OneOf({Layout::kRowMajor, Layout::kChannelsLast});
    std::vector<Input> inputs;
    inputs.reserve(3);
    for (int i = 0; i < (result == kOutput ? 2 : 3); ++i)
      inputs.emplace_back(Upload(dtype, arrays[i], layout));
    Buffer out(context_, device(), dtype, arrays[result].shape, layout);
    std::vector<Tensor*> outputs(result == kOutput ? 1 : 2);
    outputs[result == kFilter ? 1 : 0] = &out.tensor();
    const Signature signature =
        SignatureOf(c.op() + (result == kOutput ? "" : "_grad"), inputs, c.attributes(), outputs);
    ContextOptions options = Options();
    options.allocator = context_.options().allocator;
    for (const std::string& kernel : AcceptingCandidates(context_, signature)) {
      if (kernel == "fallback" && c.products() > 1e7) continue;
      options.force_kernel = kernel;
      Context context(options);
      Plan plan(context, signature);
      if (result != kFilter && Flip())
        plan = plan.Packed(context, "filter", Upload(dtype, arrays[kFilter], layout));
      out = Buffer(context_, device(), dtype, arrays[result].shape, layout);
      RunInPoison(plan, context, inputs, outputs);
      SCOPED_TRACE(plan.kernel() + "\n" + ToString(signature));
      check(out.Read());
    }
  }

  // Results that `dirty` does not change must be right to 1e-3 of their size, and the others finite
  // just where the reference is.
  void ExpectConfined(const ConvCase& c, Operand result, DType dtype, const Arrays& clean,
                      const Arrays& dirty) {
    const Array before = Reference(c, result, clean);
    const Array after = Reference(c, result, dirty);
    Real squares = 0;
    Real largest = 0;
    for (const Value value : before.values) squares += std::norm(value);
    for (const Value value : after.values)
      largest = std::max(largest, std::isfinite(value.real()) ? std::abs(value) : 0);
    const Real size = std::sqrt(squares / static_cast<Real>(before.values.size()));
    ForEachKernel(c, result, dtype, dirty, [&](const Array& actual) {
      for (std::size_t i = 0; i < actual.values.size(); ++i) {
        const Real got = actual.values[i].real();
        const Real expected = after.values[i].real();
        const Real bound = Epsilon(dtype) * std::abs(expected) + 1e-3 * size +
                           (after.values[i] == before.values[i] ? 0 : 1e-4 * largest);
        ASSERT_TRUE(std::isfinite(expected) ? std::abs(got - expected) <= bound
                                            : !std::isfinite(got))
            << "element " << i << " is " << got << ", not " << expected;
      }
    });
  }
};

TEST_P(ConvOutliers, NanAndInfinityReachOnlyTheirWindows) {
  for (const ConvClass kind : kAllConvClasses) {
    for (int trial = 0; trial < Scaled(device().is_cuda() ? 24 : 8); ++trial) {
      const ConvCase c =
          RandomConvCase(random_, kind, kind == ConvClass::kThreeByThree ? 2e7 : 4e6);
      const DType dtype =
          OneOf({DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kBFloat16});
      const Arrays clean = Noise(c, dtype);
      for (const Operand result : {kOutput, kInput, kFilter}) {
        Arrays dirty = clean;
        for (int count = OneOf({1, 1, 4}); count > 0; --count)
          Somewhere(dirty[Windowed(c, result)]) = OneOf<Real>({NAN, INFINITY, -INFINITY});
        ExpectConfined(c, result, dtype, clean, dirty);
      }
    }
  }
}

TEST_P(ConvOutliers, ANanInTheOtherFactorIsKeptAndStaysInItsChannel) {
  for (const ConvClass kind : kAllConvClasses) {
    for (int trial = 0; trial < Scaled(4); ++trial) {
      const ConvCase c = RandomConvCase(random_, kind, 4e6);
      const DType dtype = OneOf({DType::kFloat32, DType::kBFloat16});
      for (const Operand result : {kOutput, kInput, kFilter}) {
        Arrays arrays = Noise(c, dtype);
        const int other = kInput + kFilter + kOutput - result - Windowed(c, result);
        const int dim = result == kFilter ? 0 : 1;
        Array& factor = arrays[other];
        const Dims strides = RowMajorStrides(factor.shape);
        const std::int64_t index = &Somewhere(factor) - factor.values.data();
        factor.values[index] = NAN;
        // Whether it meets the padding is not specified, so its whole channel may be NaN.
        const std::int64_t outer = index / strides[0];
        const std::int64_t inner = index / strides[1] % factor.shape[1];
        const std::int64_t channel =
            result == kFilter ? inner
            : (result == kOutput) != c.transposed
                ? outer
                : outer / (factor.shape[0] / c.groups) * factor.shape[1] + inner;
        const Array expected = Reference(c, result, arrays);
        const std::int64_t step = RowMajorStrides(expected.shape)[dim];
        ForEachKernel(c, result, dtype, arrays, [&](const Array& actual) {
          for (std::int64_t i = 0; i < std::ssize(actual.values); ++i) {
            ASSERT_TRUE(std::isnan(actual.values[i].real())
                            ? i / step % expected.shape[dim] == channel
                            : !std::isnan(expected.values[i].real()))
                << "element " << i;
          }
        });
      }
    }
  }
}

TEST_P(ConvOutliers, AnOutlierLeavesOtherWindowsAlone) {
  for (int trial = 0; trial < Scaled(24); ++trial) {
    ConvCase c = RandomConvCase(random_, ConvClass::kThreeByThree, 3e7);
    if (trial % 4 == 0)
      c = ThreeByThree(OneOf({1, 8}), OneOf({4, 16, 20}), Between(random_, 14, 30));
    const Arrays clean = Noise(c, DType::kFloat32);
    for (const Operand result : {kOutput, kInput, kFilter}) {
      Arrays dirty = clean;
      Somewhere(dirty[Windowed(c, result)]) = OneOf({-9999.F, 1e5F, 1e7F, -1e9F, 1e20F, -1e38F});
      ExpectConfined(c, result, DType::kFloat32, clean, dirty);
    }
  }
}

TEST_P(ConvOutliers, ALongFilterKeepsThemInItsWindows) {
  for (int trial = 0; trial < Scaled(16); ++trial) {
    const ConvCase c = RandomLongFilterCase(random_);
    const Arrays clean = Noise(c, DType::kFloat32);
    for (const Operand result : {kOutput, kInput, kFilter}) {
      Arrays dirty = clean;
      Somewhere(dirty[Windowed(c, result)]) = OneOf({-9999.F, 1e7F, -1e38F, NAN, INFINITY});
      ExpectConfined(c, result, DType::kFloat32, clean, dirty);
    }
  }
}

// Winograd's error grows with a point's terms, and the outliers that it trusts are the worst.
TEST_P(ConvOutliers, LongSumsKeepTheirPrecision) {
  if (device().is_cuda()) GTEST_SKIP() << "these are the CPU's chunks";
  for (const auto& [channels, side] : {std::pair(2048, 3), std::pair(1024, 7)}) {
    ConvCase c = ThreeByThree(1, 16, 16);
    c.in_channels = channels;
    c.taps = {side, side};
    c.paddings = Dims::Filled(4, side / 2);
    const Arrays clean = Noise(c, DType::kFloat32);
    const Array expected = Reference(c, kOutput, clean);
    ForEachKernel(c, kOutput, DType::kFloat32, clean, [&](const Array& actual) {
      Real error = 0;
      Real size = 0;
      for (std::size_t i = 0; i < actual.values.size(); ++i) {
        error += std::norm(actual.values[i] - expected.values[i]);
        size += std::norm(expected.values[i]);
      }
      EXPECT_LT(std::sqrt(error / size), 5e-6);
    });
    Arrays dirty = clean;
    for (int i = 0; i < 2; ++i) dirty[kInput].values[i * 153 + 34] = 3e3F * (1 + 2 * i);
    ExpectConfined(c, kOutput, DType::kFloat32, clean, dirty);
  }
}

TEST_P(ConvOutliers, NoDataMarkersInAnImageOfNoise) {
  const ConvCase c = ThreeByThree(1, 64, 56);
  const Arrays clean = Noise(c, DType::kFloat32);
  Arrays dirty = clean;
  const auto at = [&](int channel, int y, int x) -> Value& {
    return dirty[kInput].values[(channel * 56 + y) * 56 + x];
  };
  at(3, 5, 6) = -1e9F;
  at(9, 5, 20) = NAN;
  at(63, 6, 41) = INFINITY;
  for (int i = 0; i < 64 * 13 * 13; ++i) at(i % 64, 30 + i / 64 % 13, 17 + i / 64 / 13) = -9999;
  ExpectConfined(c, kOutput, DType::kFloat32, clean, dirty);
  dirty = clean;
  at(0, 21, 22) = -3.4e38F;
  ExpectConfined(c, kOutput, DType::kFloat32, clean, dirty);
}

// Few pixels and a large filter, which the CPU's threads share by point.
TEST_P(ConvOutliers, ALargeFilterOnASmallImage) {
  ConvCase c = ThreeByThree(1, 160, 12);
  c.batch = 4;
  const Arrays clean = Noise(c, DType::kFloat32);
  for (const Operand result : {kOutput, kInput, kFilter}) {
    for (const float value : {NAN, -1e9F}) {
      Arrays dirty = clean;
      dirty[Windowed(c, result)].values.back() = value;
      ExpectConfined(c, result, DType::kFloat32, clean, dirty);
    }
  }
}

TEST_P(ConvOutliers, ALargeGroupDoesNotHideItsNeighboursOutlier) {
  const ConvCase c = ThreeByThree(16, 4, 20);
  Arrays arrays = Noise(c, DType::kFloat32);
  for (int i = 0; i < 4 * 400; ++i) arrays[kInput].values[i] *= 0x1p30L;
  arrays[kInput].values[4 * 400 + 105] = 1e9F;
  const Array expected = Reference(c, kOutput, arrays);
  ForEachKernel(c, kOutput, DType::kFloat32, arrays, [&](const Array& actual) {
    for (std::size_t i = 4 * 400; i < actual.values.size(); ++i)
      ASSERT_LT(std::abs(actual.values[i] - expected.values[i]),
                1e-3 * std::max<Real>(1, std::abs(expected.values[i])))
          << "element " << i;
  });
}

TEST_P(ConvOutliers, HugeInputsWithFiniteResultsGiveThem) {
  const ConvCase c = ThreeByThree(1, 32, 24);
  for (const Operand result : {kOutput, kInput, kFilter}) {
    Arrays arrays = Noise(c, DType::kFloat32);
    for (Value& value : arrays[Windowed(c, result)].values) value *= 0x1p125L;
    if (result == kFilter) {
      for (Value& value : arrays[kOutput].values) value /= 8;
    }
    const Array expected = Reference(c, result, arrays);
    ForEachKernel(c, result, DType::kFloat32, arrays, [&](const Array& actual) {
      EXPECT_TRUE(Near(actual, expected, {0, 1e-4 * 0x1p125}));
    });
  }
}

TEST_P(ConvOutliers, ANanStaysInItsGroup) {
  const ConvCase c = ThreeByThree(16, 4, 28);
  for (const DType dtype : kFloatDTypes) {
    Arrays arrays = Noise(c, dtype);
    arrays[kInput].values[(21 * 28 + 10) * 28 + 13] = NAN;
    ForEachKernel(c, kOutput, dtype, arrays, [&](const Array& actual) {
      EXPECT_EQ(std::ranges::count_if(actual.values, [](Value x) { return std::isnan(x.real()); }),
                36);
    });
  }
}

TEST_P(ConvOutliers, AFusedResultThatOverwritesItsResidualIsRepairedToo) {
  for (const auto& [c, dtype] : {std::pair(ThreeByThree(1, 32, 20), DType::kFloat32),
                                 std::pair(ThreeByThree(16, 4, 20), DType::kFloat32),
                                 std::pair(ThreeByThree(16, 4, 20), DType::kFloat16)}) {
    Arrays arrays = Noise(c, dtype);
    arrays[kInput].values[210] = NAN;
    const Array bias = RandomArray(random_, dtype, {c.groups * c.out_channels});
    Array expected = Reference(c, kOutput, arrays);
    for (std::size_t i = 0; i < expected.values.size(); ++i)
      expected.values[i] =
          Activate(Activation::kRelu,
                   (expected.values[i] + bias.values[i / 400] + arrays[kOutput].values[i]).real());
    for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
      Tensor out = Upload(dtype, arrays[kOutput], layout);
      Call(context_, "fused_conv2d_add_act",
           {Upload(dtype, arrays[kInput], layout), Upload(dtype, arrays[kFilter], layout),
            Upload(dtype, bias), out},
           {{"paddings", 1}, {"groups", c.groups}, {"activation", "relu"}}, {&out});
      EXPECT_TRUE(Near(Download(out), expected, {Epsilon(dtype), 1e-3}));
    }
  }
}

PHI_TEST_ON_ALL_TARGETS(ConvOutliers);

}  // namespace
}  // namespace phi::testing
