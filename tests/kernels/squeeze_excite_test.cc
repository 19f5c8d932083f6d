// Squeeze-and-excitation, beside its definition.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

class SqueezeExcitation : public LayerTest {
 protected:
  // Each of `rows` times each row of `weight`, plus `bias`.
  static Array Dense(const Array& rows, const Array& weight, const Array& bias) {
    const std::int64_t terms = weight.shape[1];
    Array result = BroadcastTo(bias, {rows.shape[0], weight.shape[0]});
    for (const Dims& at : Positions({rows.shape[0], weight.shape[0], terms}))
      result.values[at[0] * weight.shape[0] + at[1]] +=
          rows.values[at[0] * terms + at[2]] * weight.values[at[1] * terms + at[2]];
    return result;
  }

  void Check(const Dims& shape, std::int64_t units, Layout layout) {
    const std::int64_t channels = shape[1];
    const std::int64_t pixels = NumElements(shape) / shape[0] / channels;
    // Each channel has a mean of its own, so that its gate depends on all the others.
    Array x = Draw(shape);
    const Array levels = Draw({shape[0], channels});
    Array means = FilledArray(levels.shape, 0);
    for (std::int64_t i = 0; i < NumElements(shape); ++i) {
      x.values[i] = Rounded(x.values[i] + levels.values[i / pixels], dtype_);
      means.values[i / pixels] += x.values[i] / static_cast<Real>(pixels);
    }
    const auto weight = [&](std::int64_t rows, std::int64_t terms) {
      const double bound = 2 / std::sqrt(static_cast<double>(terms));
      return Draw({rows, terms}, -bound, bound);
    };
    const bool has_biases = Flip();
    const auto bias = [&](std::int64_t size) {
      return has_biases ? Draw({size}) : FilledArray({size}, 0);
    };
    const std::array weights = {weight(units, channels), weight(channels, units)};
    const std::array biases = {bias(units), bias(channels)};
    const auto activation = OneOf({Activation::kRelu, Activation::kSilu, Activation::kLeakyRelu});
    const bool is_hard = Flip();

    Array hidden = Dense(means, weights[0], biases[0]);
    for (Value& unit : hidden.values) unit = Activate(activation, unit.real());
    const Array sums = Dense(hidden, weights[1], biases[1]);
    Array out = x;
    for (std::int64_t i = 0; i < NumElements(shape); ++i) {
      const Real sum = sums.values[i / pixels].real();
      out.values[i] *=
          is_hard ? std::clamp<Real>(sum / 4 + 0.375, 0, 1) : Activate(Activation::kSigmoid, sum);
    }
    ExpectFromEveryKernel(
        "squeeze_excite",
        {Upload(dtype_, Formatted(x), layout), Given(weights[0]),
         has_biases ? Given(biases[0]) : Tensor(), Given(weights[1]),
         has_biases ? Given(biases[1]) : Tensor()},
        {{"activation", ToString(activation)},
         {"fuse_alpha", 0.125},
         {"gate", is_hard ? "hardsigmoid" : "sigmoid"},
         {"slope", 0.25},
         {"offset", 0.375},
         {"data_format", format()}},
        // The means, the units and the gates may each be rounded.
        {ExpectedOutput{dtype_, Formatted(out), {0, (IsHalf(dtype_) ? 4 : 16) * Epsilon(dtype_)}}},
        layout);
  }
};

TEST_P(SqueezeExcitation, MatchesItsDefinition) {
  ForEachTrial(60, [&] {
    Dims shape = {Between(random_, 1, 3), Between(random_, 1, 12) * OneOf({1, 8, 8, 8})};
    for (std::int64_t axes = Between(random_, 1, 3); axes > 0; --axes)
      shape.push_back(Between(random_, 1, 7));
    Check(shape, Between(random_, 1, 20), NextLayout());
  });
}

TEST_P(SqueezeExcitation, TakesTheSizesOfNetworks) {
  ForEachTrial(4, [&] {
    const Layout packed = is_last_format_ ? Layout::kRowMajor : Layout::kChannelsLast;
    Check({1, 32, 61, 59}, 8, packed);
    Check({2, 1160, 5, 5}, 46, packed);
    Check({1, 600, 7, 7}, 144, packed);
  });
}

TEST_P(SqueezeExcitation, RefusesWeightsThatDoNotFit) {
  const auto call = [&](const Dims& squeeze, const Dims& excite, const char* gate) {
    return [=, this] {
      Tensor out;
      SqueezeExcite(context_, Floats(Draw({2, 8, 3, 3})), Floats(Draw(squeeze)),
                    Floats(Draw(excite)), {.gate = gate}, &out);
    };
  };
  EXPECT_TRUE(Refuses(call({2, 7}, {8, 2}, "sigmoid"), {"squeeze_weight", "[2,8]"}));
  EXPECT_TRUE(Refuses(call({2, 8, 1, 1}, {8, 2}, "sigmoid"), {"squeeze_weight", "matrix"}));
  EXPECT_TRUE(Refuses(call({2, 8}, {2, 8}, "sigmoid"), {"excite_weight", "[8,2]"}));
  EXPECT_TRUE(Refuses(call({2, 8}, {8, 2}, "tanh"), {"gate", "tanh"}));
}

PHI_TEST_ON_BOTH_DEVICES(SqueezeExcitation);

}  // namespace
}  // namespace phi::testing
