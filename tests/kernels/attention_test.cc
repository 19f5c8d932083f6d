// Attention, beside its definition.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Case {
  Dims heads;
  Array query;
  Array key;
  Array value;
  std::optional<Array> bias = {};
  std::optional<Array> mask = {};
  double scale = 0;
  double fill = -kInfinity;
  bool zero_nan_weights = false;
};

Dims Stack(Dims heads, std::int64_t rows, std::int64_t columns) {
  heads.push_back(rows);
  heads.push_back(columns);
  return heads;
}

Array Attended(const Case& c) {
  const auto last = [](const Array& array, int from_end) {
    return *(array.shape.end() - from_end);
  };
  const auto [queries, keys, depth, width] =
      std::array{last(c.query, 2), last(c.key, 2), last(c.query, 1), last(c.value, 1)};
  const auto whole = [&](const Array& array, std::int64_t rows, std::int64_t columns) {
    return BroadcastTo(array, Stack(c.heads, rows, columns)).values;
  };
  const auto query = whole(c.query, queries, depth);
  const auto key = whole(c.key, keys, depth);
  const auto value = whole(c.value, keys, width);
  const auto bias = whole(c.bias.value_or(FilledArray({}, 0)), queries, keys);
  const auto mask = whole(c.mask.value_or(FilledArray({}, 1)), queries, keys);
  const Real scale = c.scale != 0 ? c.scale : 1 / std::sqrt(std::max<Real>(depth, 1));
  Array out = FilledArray(Stack(c.heads, queries, width), 0);
  for (std::int64_t row = 0; row < NumElements(c.heads) * queries; ++row) {
    const std::int64_t first_key = row / queries * keys;
    std::vector<Real> weights(keys);
    Real most = -kInfinity;
    for (std::int64_t k = 0; k < keys; ++k) {
      Real score = 0;
      for (std::int64_t i = 0; i < depth; ++i)
        score += query[row * depth + i].real() * key[(first_key + k) * depth + i].real();
      score = score * scale + bias[row * keys + k].real();
      weights[k] = mask[row * keys + k].real() != 0 ? score : c.fill;
      most = std::max(most, weights[k]);
    }
    Real total = 0;
    for (Real& weight : weights) total += weight = std::exp(weight - most);
    for (std::int64_t k = 0; k < keys && !(c.zero_nan_weights && std::isnan(total)); ++k) {
      for (std::int64_t i = 0; i < width; ++i)
        out.values[row * width + i] +=
            weights[k] / total * value[(first_key + k) * width + i].real();
    }
  }
  return out;
}

class Attending : public LayerTest {
 protected:
  // Some dims are left to broadcasting.
  Dims Thinned(Dims shape, int kept) {
    for (int dim = 0; dim < shape.size() - kept; ++dim) shape[dim] = Flip() ? 1 : shape[dim];
    const int dropped = shape.size() > kept && shape[0] == 1 && Flip() ? 1 : 0;
    return Dims(std::span(shape.begin() + dropped, shape.end()));
  }

  Case DrawCase(const Dims& heads, std::int64_t queries, std::int64_t keys, std::int64_t depth) {
    std::array shapes = {Stack(heads, queries, depth), Stack(heads, keys, depth),
                         Stack(heads, keys, Flip() ? depth : Between(random_, 1, 20))};
    Dims& thinned = shapes[random_() % shapes.size()];
    thinned = Thinned(thinned, 2);
    return {heads, Draw(shapes[0], -2, 2), Draw(shapes[1], -2, 2), Draw(shapes[2])};
  }

  void Check(const Case& c) {
    ExpectFromEveryKernel(
        "attention",
        {Given(c.query), Given(c.key), Given(c.value), c.bias ? Given(*c.bias) : Tensor(),
         c.mask ? Upload(DType::kBool, *c.mask, NextLayout()) : Tensor()},
        {{"scale", c.scale}, {"fill", c.fill}, {"zero_nan_weights", c.zero_nan_weights}},
        {RoundedOnce(dtype_, Attended(c), 8)}, NextLayout());
  }
};

TEST_P(Attending, MatchesItsDefinition) {
  ForEachTrial(160, [&] {
    Dims heads;
    for (std::int64_t dims = Between(random_, 0, 2); dims > 0; --dims)
      heads.push_back(Between(random_, 1, 3));
    const std::int64_t queries = Between(random_, 1, OneOf({8, 40, 150}));
    const std::int64_t keys = Between(random_, 1, OneOf({8, 40, 250}));
    Case c = DrawCase(heads, queries, keys, Between(random_, 1, 40));
    if (Flip()) c.bias = Draw(Thinned(Stack(heads, queries, keys), 0), -3, 3);
    if (Flip()) c.mask = Draw(Thinned(Stack(heads, queries, keys), 0));
    for (std::size_t i = 0; c.mask && i < c.mask->values.size(); ++i)
      c.mask->values[i] = c.mask->values[i].real() > -0.5 ? 1 : 0;
    c.scale = OneOf({0.0, 0.125, -0.25});
    c.fill = OneOf({-kInfinity, -1e4, 1.0});
    c.zero_nan_weights = Flip();
    Check(c);
  });
}

// The largest score comes in the first chunk of keys, in the last, or in none.
TEST_P(Attending, TakesScoresOfAnySize) {
  constexpr std::int64_t kQueries = 20;
  constexpr std::int64_t kKeys = 300;
  for (const bool zeroes : {false, true}) {
    Case c = DrawCase({}, kQueries, kKeys, 8);
    c.zero_nan_weights = zeroes;
    std::vector<Value>& bias = c.bias.emplace(FilledArray({kQueries, kKeys}, 0)).values;
    const auto set = [&](std::int64_t query, std::int64_t first, std::int64_t end, Real value) {
      std::fill(bias.begin() + query * kKeys + first, bias.begin() + query * kKeys + end, value);
    };
    set(0, 0, kKeys, -kInfinity);
    set(1, 0, kKeys - 1, -kInfinity);
    set(2, 1, kKeys, -kInfinity);
    set(3, 0, kKeys, std::numeric_limits<float>::lowest());
    set(4, 0, 200, std::numeric_limits<float>::lowest());
    set(5, 7, 8, 3e38F);
    set(6, 290, 291, 1e3);
    set(7, 100, 101, kInfinity);
    set(8, 0, 1, NAN);
    set(9, kKeys - 1, kKeys, NAN);
    Check(c);
  }
}

TEST_P(Attending, KeepsAMaskedKeysNanOut) {
  Case c = DrawCase({}, 20, 30, 8);
  c.key.values[0] = NAN;
  c.mask.emplace(FilledArray({30}, 1)).values[0] = 0;
  Check(c);
}

TEST_P(Attending, TakesEmptyTensors) {
  Check(DrawCase({2}, 20, 0, 8));
  Check(DrawCase({2}, 0, 5, 8));
  Check(DrawCase({2}, 20, 5, 0));
}

TEST_P(Attending, RefusesOperandsThatDoNotFit) {
  const auto call = [&](const Dims& key, const Dims& value, const AttentionOptions& options = {}) {
    return [=, this] {
      Attention(context_, Floats(Draw({2, 5, 8})), Floats(Draw(key)), Floats(Draw(value)), options);
    };
  };
  EXPECT_TRUE(Refuses(call({8}, {6, 8}), {"'key'", "rank 2"}));
  EXPECT_TRUE(Refuses(call({6, 7}, {6, 8}), {"same last dim", "[6,7]"}));
  EXPECT_TRUE(Refuses(call({6, 8}, {7, 8}), {"a row for each key"}));
  EXPECT_TRUE(Refuses(call({3, 6, 8}, {6, 8}), {"batch", "do not broadcast"}));
  EXPECT_TRUE(Refuses(call({6, 8}, {6, 8}, {.bias = Floats(Draw({6, 5}))}), {"'bias'", "[2,5,6]"}));
  EXPECT_TRUE(Refuses(call({6, 8}, {6, 8}, {.mask = Floats(Draw({6}))}), {"'mask' must be bool"}));
  EXPECT_TRUE(Refuses(call({6, 8}, {6, 8}, {.scale = NAN}), {"scale must be finite"}));
}

PHI_TEST_ON_BOTH_DEVICES(Attending);

}  // namespace
}  // namespace phi::testing
