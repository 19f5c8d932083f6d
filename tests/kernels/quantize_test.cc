#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Quantizing : public TargetTest {
 protected:
  struct Case {
    DType dtype;
    Dims shape;
    /// Negative for the whole tensor.
    std::int64_t axis;

    Dims scale_shape() const { return {axis < 0 ? 1 : shape[static_cast<int>(axis)]}; }
    std::int64_t ScaleOf(std::int64_t element) const {
      return axis < 0 ? 0
                      : element / RowMajorStrides(shape)[static_cast<int>(axis)] % scale_shape()[0];
    }
  };

  template <class Body>
  void ForRandomCases(const Body& body) {
    for (int trial = 0; trial < Scaled(120) && !HasFailure(); ++trial) {
      Dims shape;
      for (std::int64_t dim = Between(random_, 0, 4); dim > 0; --dim)
        shape.push_back(std::min(OneOf<std::int64_t>({1, 2, 3, 8, 17, 64, 264, 1031, 20000}),
                                 60000 / NumElements(shape)));
      body(Case{kFloatDTypes[trial % kFloatDTypes.size()], shape,
                Between(random_, -1, shape.size() - 1)});
    }
  }

  Layout NextLayout() { return Flip() ? Layout::kRowMajor : RandomLayout(random_); }
  Tensor Floats(const std::vector<Value>& values) {
    return Upload(DType::kFloat32, {{std::ssize(values)}, values});
  }
};

TEST_P(Quantizing, GivesTheNearestStep) {
  ForRandomCases([&](const Case& c) {
    const Array x = RandomArray(random_, c.dtype, c.shape, -2, 2);
    const Array scale = RandomArray(random_, c.dtype, c.scale_shape(), 1, 3);
    const int type = OneOf({0, 1});
    const Real qmax = OneOf({127, 7});
    Array steps = x;
    for (std::int64_t i = 0; i < std::ssize(x.values); ++i)
      steps.values[i] = std::clamp((x.values[i] * qmax / scale.values[c.ScaleOf(i)]).real(),
                                   type - qmax - 1, qmax);
    ExpectFromEveryKernel(
        "quantize_linear", {Upload(c.dtype, x, NextLayout()), Upload(c.dtype, scale, NextLayout())},
        {{"quant_axis", c.axis}, {"round_type", type}, {"qmax", static_cast<int>(qmax)}},
        {ExpectedOutput{DType::kInt8, steps, {0, 0.50002}}}, NextLayout());
  });
}

TEST_P(Quantizing, RoundsTiesByItsType) {
  const Tensor x =
      Floats({0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 126.5, 127.5, -127.5, -500, INFINITY, NAN});
  const Tensor scale = Floats({127});
  EXPECT_TRUE(Near(Download(QuantizeLinear(context_, x, scale)),
                   {{12}, {0, 2, 2, 0, -2, -2, 126, 127, -128, -128, 127, 0}}));
  EXPECT_TRUE(Near(Download(QuantizeLinear(context_, x, scale, {.rounding = Rounding::kTiesAway})),
                   {{12}, {1, 2, 3, -1, -2, -3, 127, 127, -127, -127, 127, 0}}));
}

TEST_P(Quantizing, TakesAScaleOfZero) {
  EXPECT_TRUE(Near(Download(QuantizeLinear(context_, Floats({0, 1, -1}), Floats({0}))),
                   {{3}, {0, 127, -128}}));
}

TEST_P(Quantizing, TakesAHugeScale) {
  const Tensor scale = Floats({1e38});
  const Tensor steps = QuantizeLinear(context_, Floats({1e37, -1e38}), scale);
  EXPECT_TRUE(Near(Download(steps), {{2}, {13, -127}}));
  EXPECT_TRUE(Near(Download(DequantizeLinear(context_, steps, scale)), {{2}, {13e38 / 127, -1e38}},
                   {1e-6}));
}

TEST_P(Quantizing, IsUndoneByDequantizing) {
  ForRandomCases([&](const Case& c) {
    const Array x = RandomArray(random_, DType::kInt8, c.shape, INT8_MIN, INT8_MAX);
    const Array scale = RandomArray(random_, c.dtype, c.scale_shape(), 1, 3);
    Array values = x;
    for (std::int64_t i = 0; i < std::ssize(x.values); ++i)
      values.values[i] *= scale.values[c.ScaleOf(i)] / Real{127};
    ExpectFromEveryKernel(
        "dequantize_linear",
        {Upload(DType::kInt8, x, NextLayout()), Upload(c.dtype, scale, NextLayout())},
        {{"quant_axis", c.axis}}, {RoundedOnce(c.dtype, values, 0)}, NextLayout());
  });
}

TEST_P(Quantizing, RefusesAZeroPointOtherThanZero) {
  const Tensor x = Floats({1, -1});
  const Tensor scale = Floats({1, 2});
  EXPECT_TRUE(Near(Download(Call(context_, "quantize_linear", {x, scale, Floats({0, 0})})[0]),
                   {{2}, {127, -64}}));
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "quantize_linear", {x, scale, Floats({0, 3})});
      },
      {"zero_point", "element 1"}));
}

TEST_P(Quantizing, WithZeroPointsIsExactBothWays) {
  ForRandomCases([&](const Case& c) {
    if (c.dtype == DType::kFloat64) return;
    const DType bytes = OneOf({DType::kInt8, DType::kUInt8});
    const bool has_zero_point = bytes == DType::kUInt8 || Flip();
    const float low = bytes == DType::kInt8 ? INT8_MIN : 0;
    const Array x = RandomArray(random_, c.dtype, c.shape, -2, 2);
    const Array scale = RandomArray(random_, c.dtype, c.scale_shape(), 0.005, 0.05);
    const Array zero = has_zero_point ? RandomArray(random_, bytes, c.scale_shape(), low, low + 255)
                                      : FilledArray(c.scale_shape(), 0);
    Array steps = x;
    Array values = x;
    for (std::int64_t i = 0; i < std::ssize(x.values); ++i) {
      const auto step = static_cast<float>(scale.values[c.ScaleOf(i)].real());
      const auto offset = static_cast<float>(zero.values[c.ScaleOf(i)].real());
      const float q = std::clamp(
          std::nearbyint(static_cast<float>(x.values[i].real()) / step) + offset, low, low + 255);
      steps.values[i] = q;
      values.values[i] = (q - offset) * step;
    }
    const Tensor scales = Upload(c.dtype, scale, NextLayout());
    const Tensor zero_point = has_zero_point ? Upload(bytes, zero, NextLayout()) : Tensor();
    ExpectFromEveryKernel("quantize_affine", {Upload(c.dtype, x, NextLayout()), scales, zero_point},
                          {{"quant_axis", c.axis}}, {ExpectedOutput{bytes, steps}}, NextLayout());
    ExpectFromEveryKernel(
        "dequantize_affine", {Upload(bytes, steps, NextLayout()), scales, zero_point},
        {{"quant_axis", c.axis}}, {RoundedOnce(c.dtype, values, 0)}, NextLayout());
  });
}

TEST_P(Quantizing, RoundsBeforeItAddsTheZeroPoint) {
  const Tensor x = Floats({0.5, 1.5, -0.5, -2.5, -4, 1e30, -INFINITY, NAN});
  const Quantization odd{Floats({1}), Upload(DType::kUInt8, {{}, {3}})};
  EXPECT_TRUE(Near(Download(QuantizeAffine(context_, x, odd)), {{8}, {3, 5, 3, 1, 0, 255, 0, 3}}));
}

TEST_P(Quantizing, RefusesAZeroPointOfAnotherDType) {
  const Tensor x = Floats({1});
  const Tensor bytes = Upload(DType::kInt8, {{1}, {1}});
  EXPECT_TRUE(Refuses(
      [&] {
        QuantizeAffine(context_, x, {x, x});
      },
      {"int8 or uint8, got float32"}));
  EXPECT_TRUE(Refuses(
      [&] {
        DequantizeAffine(context_, bytes, {x, Upload(DType::kUInt8, {{}, {1}})});
      },
      {"'x' is int8, but its zero point is uint8"}));
}

TEST_P(Quantizing, CopiesWhenItOnlyObserves) {
  for (const char* op : {"quantize_linear", "dequantize_linear"})
    EXPECT_TRUE(Near(Download(Call(context_, op, {Floats({0.25, -9}), Floats({1})},
                                   {{"only_observer", true}})[0]),
                     {{2}, {0.25, -9}}));
}

TEST_P(Quantizing, AbsMaxIsExact) {
  ForRandomCases([&](const Case& c) {
    Array x = RandomArray(random_, c.dtype, c.shape, -9, 9);
    x.values[random_() % x.values.size()] = OneOf<Real>({-10, 11, -INFINITY, NAN});
    Array most = FilledArray(c.scale_shape(), 0);
    for (std::int64_t i = 0; i < std::ssize(x.values); ++i) {
      Value& held = most.values[c.ScaleOf(i)];
      if (!std::isnan(held.real()) && !(std::abs(x.values[i].real()) <= held.real()))
        held = std::abs(x.values[i].real());
    }
    ExpectFromEveryKernel("abs_max", {Upload(c.dtype, x, NextLayout())}, {{"quant_axis", c.axis}},
                          {ExpectedOutput{ComputeDType(c.dtype), most}}, NextLayout());
  });
}

TEST_P(Quantizing, AbsMaxOfNothingIsZero) {
  const Tensor empty = Upload(DType::kFloat32, FilledArray({3, 0}, 0));
  for (const int axis : {-1, 0})
    ExpectFromEveryKernel("abs_max", {empty}, {{"quant_axis", axis}},
                          {ExpectedOutput{DType::kFloat32, FilledArray({axis < 0 ? 1 : 3}, 0)}});
}

TEST_P(Quantizing, RowsAreQuantizedByTheirOwnAbsMax) {
  for (int trial = 0; trial < Scaled(40) && !HasFailure(); ++trial) {
    const DType dtype = kFloatDTypes[trial % kFloatDTypes.size()];
    const std::int64_t size = OneOf({0, 1, 7, 96, 768, 1031, 20000});
    const std::int64_t rows = Between(random_, 1, size > 2000 ? 2 : 40);
    Array x = RandomArray(random_, dtype, {2, rows, size}, -3, 3);
    if (size > 0) x.values[random_() % x.values.size()] = OneOf<Real>({0, NAN, INFINITY});
    if (Flip()) std::fill_n(x.values.begin(), size, 0);
    const Rounding rounding = OneOf({Rounding::kTiesToEven, Rounding::kTiesAway});
    const Tensor matrix = Upload(dtype, {{2 * rows, size}, x.values});
    const Tensor scale = AbsMax(context_, matrix, 0);
    const Tensor y = QuantizeLinear(context_, matrix, scale, {.rounding = rounding});
    std::vector<std::optional<ExpectedOutput>> expected = {
        ExpectedOutput{DType::kInt8, {x.shape, Download(y).values}},
        ExpectedOutput{scale.dtype(), {{2, rows}, Download(scale).values}}};
    if (random_() % 4 == 0) expected[random_() % 2].reset();
    ExpectFromEveryKernel("quantize_rows", {Upload(dtype, x, RandomLayout(random_))},
                          {{"round_type", static_cast<int>(rounding)}}, expected,
                          RandomLayout(random_));
  }
  Tensor y, scale;
  QuantizeRows(context_, Upload(DType::kFloat32, {{3}, {-254, 1, 5}}), &y, &scale,
               Rounding::kTiesAway);
  EXPECT_TRUE(Near(Download(y), {{3}, {-127, 1, 3}}));
  EXPECT_TRUE(Near(Download(scale), {{}, {254}}));
  EXPECT_TRUE(Refuses([&] { QuantizeRows(context_, scale, &y, nullptr); }, {"0-D"}));
}

PHI_TEST_ON_ALL_TARGETS(Quantizing);

}  // namespace
}  // namespace phi::testing
