// The fused layer norm.

#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Rows : public TargetTest {
 protected:
  // Row sizes on both sides of a vector, a warp's share and a thread block's.
  template <class Body>
  void ForEachSize(const Body& body) {
    for (const std::int64_t size :
         {1, 2, 7, 16, 33, 128, 200, 768, 1031, 4096, 8200, 16392, 20001}) {
      for (int trial = 0; trial < Scaled(8) && !HasFailure(); ++trial) {
        dtype_ = kFloatDTypes[trial % kFloatDTypes.size()];
        is_plain_ = trial / kFloatDTypes.size() % 2 == 0;
        body(size, Between(random_, 1, std::min<std::int64_t>(40, 25000 / size)));
      }
    }
  }

  Layout NextLayout() { return is_plain_ ? Layout::kRowMajor : RandomLayout(random_); }
  Tensor Floats(const Array& array) { return Upload(DType::kFloat32, array); }

  DType dtype_ = DType::kFloat32;
  bool is_plain_ = true;
};

TEST_P(Rows, LayerNormMatchesTheReference) {
  ForEachSize([&](std::int64_t size, std::int64_t rows) {
    const Dims shape = {rows, size};
    std::vector<Tensor> inputs;
    const auto add_input = [&](bool is_given, const Dims& own, Real neutral) {
      const Array array = is_given ? RandomArray(random_, dtype_, own) : FilledArray(own, neutral);
      inputs.push_back(is_given ? Upload(dtype_, array, NextLayout()) : Tensor());
      return BroadcastTo(array, shape).values;
    };
    Array sum{shape, add_input(true, shape, 0)};
    const auto bias = add_input(Flip(), {size}, 0);
    const auto residual = add_input(Flip(), shape, 0);
    const auto weight = add_input(Flip(), {size}, 1);
    const auto shift = add_input(Flip(), {size}, 0);
    const bool normalizes = !inputs[2].defined() || inputs[3].defined() || inputs[4].defined();
    const bool quantizes = random_() % 3 == 0;
    constexpr double kEpsilon = 0.01;

    Array out = sum;
    Array mean = FilledArray({rows}, 0);
    Array variance = mean;
    const auto for_elements = [&](const auto& visit) {
      for (std::int64_t i = 0; i < rows * size; ++i)
        visit(i, mean.values[i / size], variance.values[i / size]);
    };
    for_elements([&](std::int64_t i, Value& m, Value&) {
      m += (sum.values[i] += bias[i] + Real{1.5} * residual[i]) / static_cast<Real>(size);
    });
    for_elements([&](std::int64_t i, Value& m, Value& v) {
      v += std::norm(sum.values[i] - m) / static_cast<Real>(size);
    });
    for_elements([&](std::int64_t i, Value& m, Value& v) {
      out.values[i] =
          normalizes ? (sum.values[i] - m) / std::sqrt(v.real() + kEpsilon) * weight[i] + shift[i]
                     : sum.values[i];
    });
    ExpectedOutput result = RoundedOnce(dtype_, out, 4);
    if (quantizes && normalizes) {
      for (Value& value : out.values) value = std::clamp<Real>(value.real() * 100 * 0.75, -90, 100);
      result = {DType::kInt8, out, {0, 0.501}};
    }
    const auto perhaps = [&](const ExpectedOutput& output) {
      return Flip() ? std::optional(output) : std::nullopt;
    };
    ExpectFromEveryKernel("fused_bias_residual_layernorm", inputs,
                          {{"epsilon", kEpsilon},
                           {"residual_alpha", 1.5},
                           {"quant_scale", quantizes ? 0.75 : -1},
                           {"quant_round_type", OneOf({0, 1})},
                           {"quant_max_bound", 100},
                           {"quant_min_bound", -90}},
                          {result, perhaps(RoundedOnce(dtype_, sum, 1)),
                           perhaps(RoundedOnce(ComputeDType(dtype_), mean, 1)),
                           perhaps(RoundedOnce(ComputeDType(dtype_), variance, 1))},
                          NextLayout());
  });
}

TEST_P(Rows, LayerNormKeepsItsDigitsFarFromZero) {
  const Array signs = BroadcastTo({{2}, {-1, 1}}, {1, 256, 2});
  const Tensor x = Add(context_, Floats(signs), 4096);
  EXPECT_TRUE(
      Near(Download(FusedBiasResidualLayerNorm(context_, x, {.epsilon = 0})), signs, {1e-6}));
}

TEST_P(Rows, LayerNormTakesAnyFiniteRow) {
  for (const auto& [dtype, largest] : {std::pair(DType::kFloat32, 0x1p127L),
                                       {DType::kBFloat16, 0x1p127L},
                                       {DType::kFloat64, 0x1p1023L}}) {
    for (const std::int64_t size : {4, 768, 20000}) {
      // Each row alternates between its mean less and plus its spread.
      const std::array<Real, 5> means = {0, 0, largest, 0, largest};
      const std::array<Real, 5> spreads = {std::sqrt(largest * 2) / 4, largest, largest / 2, 1, 0};
      Array x = FilledArray({5, size}, 0);
      Array normalized = x;
      for (std::int64_t i = 0; i < 5 * size; ++i) {
        const Real sign = i % 2 == 0 ? -1 : 1;
        x.values[i] = means[i / size] + sign * spreads[i / size];
        normalized.values[i] = spreads[i / size] > 0 ? sign : 0;
      }
      const std::vector<Tensor> outputs =
          Call(context_, "fused_bias_residual_layernorm", {Upload(dtype, x)}, {{"epsilon", 1e-12}});
      EXPECT_TRUE(Near(Download(outputs[0]), normalized, {1e-5})) << size;
      EXPECT_TRUE(Near(Download(outputs[2]), {{5}, {means.begin(), means.end()}}, {1e-5}));
      EXPECT_TRUE(
          Near(Download(outputs[3]), {{5}, {largest / 8, INFINITY, INFINITY, 1, 0}}, {1e-5}));
    }
  }
}

TEST_P(Rows, LayerNormOfAConstantRowIsZero) {
  for (const std::int64_t size : {7, 768, 20001}) {
    const Tensor x = Floats(BroadcastTo({{3, 1}, {0.1, 3.3, 1000.1}}, {3, size}));
    EXPECT_TRUE(Near(Download(FusedBiasResidualLayerNorm(context_, x, {.epsilon = 1e-12})),
                     FilledArray(x.shape(), 0)));
  }
}

TEST_P(Rows, LayerNormOfEmptyRowsHasNoMoments) {
  const std::vector<Tensor> outputs =
      Call(context_, "fused_bias_residual_layernorm", {Floats(FilledArray({3, 0}, 0))});
  for (const int moment : {2, 3})
    EXPECT_TRUE(Near(Download(outputs[moment]), FilledArray({3}, NAN)));
}

TEST_P(Rows, LayerNormRunsInPlace) {
  Tensor x = Floats({{2, 2}, {1, 2, 4, 0}});
  Tensor residual = Floats({{2, 2}, {1, 2, 3, 3}});
  FusedBiasResidualLayerNorm(
      context_, x, {.residual = residual, .norm_weight = Floats({{2}, {2, 3}}), .epsilon = 0}, &x,
      &residual);
  EXPECT_TRUE(Near(Download(x), {{2, 2}, {-2, 3, 2, -3}}, {1e-6}));
  EXPECT_TRUE(Near(Download(residual), {{2, 2}, {2, 4, 7, 3}}));
}

PHI_TEST_ON_ALL_TARGETS(Rows);

}  // namespace
}  // namespace phi::testing
