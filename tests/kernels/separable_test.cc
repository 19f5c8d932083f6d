// Pooling and resampling, and their gradients.
#include <map>

#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

/// For each output position along an axis: its input positions and their weights.
using AxisWeights = std::vector<std::map<std::int64_t, Real>>;

struct Term {
  std::int64_t input;
  /// Within its image.
  std::int64_t pixel;
  Real weight;
};

// For each output element, its terms in row-major order.
std::vector<std::vector<Term>> TermsOf(const Dims& input, const Dims& output,
                                       const std::vector<AxisWeights>& axes) {
  std::vector<std::vector<Term>> all;
  for (const Dims& position : Positions(output)) {
    std::vector<Term> terms = {{position[0] * input[1] + position[1], 0, 1}};
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      std::vector<Term> finer;
      const std::int64_t size = input[2 + axis];
      for (const Term& term : terms) {
        for (const auto& [source, weight] : axes[axis][position[2 + axis]])
          finer.push_back(
              {term.input * size + source, term.pixel * size + source, term.weight * weight});
      }
      terms = finer;
    }
    all.push_back(terms);
  }
  return all;
}

AxisWeights Windows(std::int64_t size, std::int64_t taps, std::int64_t stride,
                    std::int64_t dilation, std::int64_t before, std::int64_t after, bool ceil_mode,
                    bool exclusive) {
  AxisWeights windows;
  const std::int64_t last_start =
      size + after - (taps - 1) * dilation - 1 + (ceil_mode ? stride - 1 : 0);
  for (std::int64_t start = -before; start <= last_start && start < size; start += stride) {
    auto& window = windows.emplace_back();
    Real divisor = 0;
    for (std::int64_t i = start; i < start + taps * dilation; i += dilation) {
      if (i >= 0 && i < size) window[i] = 1;
      divisor += (exclusive ? i >= 0 && i < size : i < size + after) ? 1 : 0;
    }
    for (auto& tap : window) tap.second /= divisor;
  }
  return windows;
}

AxisWeights AdaptiveWindows(std::int64_t size, std::int64_t count) {
  AxisWeights windows(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t first = i * size / count;
    const std::int64_t end = ((i + 1) * size + count - 1) / count;
    for (std::int64_t j = first; j < end; ++j) windows[i][j] = Real{1} / (end - first);
  }
  return windows;
}

Real KeysKernel(Real distance, Real a) {
  const Real d = std::abs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

// `scale` is 0 if the size was given.
Real SourceOf(Real i, Real size, Real count, Real scale, std::string_view mode) {
  if (mode == "align_corners") return count == 1 ? 0 : i * (size - 1) / (count - 1);
  if (mode == "asymmetric") return scale == 0 ? i * size / count : i / scale;
  if (mode == "pytorch_half_pixel" && count == 1) return 0;
  if (scale == 0) return ((2 * i + 1) * size - count) / (2 * count);
  return (2 * i + 1 - scale + (mode == "half_pixel_symmetric" ? size * scale - count : 0)) /
         (2 * scale);
}

AxisWeights Samples(std::int64_t size, std::int64_t count, Real scale, std::string_view method,
                    std::string_view mode, std::string_view rounding) {
  AxisWeights samples(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const Real source = SourceOf(i, size, count, scale, mode);
    const auto add = [&](Real place, Real weight) {
      samples[i][std::clamp<std::int64_t>(static_cast<std::int64_t>(place), 0, size - 1)] += weight;
    };
    if (method == "nearest") {
      const Real half = rounding.starts_with("round") ? 0.5 : 0;
      add(rounding == "floor" || rounding == "round_prefer_ceil" ? std::floor(source + half)
                                                                 : std::ceil(source - half),
          1);
      continue;
    }
    const int radius = method == "bicubic" ? 2 : 1;
    for (int k = 1 - radius; k <= radius; ++k) {
      const Real place = std::floor(source) + k;
      add(place, radius == 2 ? KeysKernel(source - place, -0.75) : 1 - std::abs(source - place));
    }
  }
  return samples;
}

class Separable : public LayerTest {
 protected:
  Dims DrawShape(int rank) {
    Dims shape = {Between(random_, 1, 3), OneOf({1, 3, 8, 19, 32, 40})};
    for (int axis = 0; axis < rank; ++axis)
      shape.push_back(Between(random_, 1, rank == 3 ? 6 : 12));
    // A long axis is cut into boxes.
    if (rank < 3 && random_() % 6 == 0)
      shape[Between(random_, 2, rank + 1)] = Between(random_, 300, 700) / rank;
    return shape;
  }

  static Dims ShapeOf(Dims input, const std::vector<AxisWeights>& axes) {
    for (int axis = 0; axis < std::ssize(axes); ++axis) input[2 + axis] = std::ssize(axes[axis]);
    return input;
  }

  // A GPU's threads take several rows each only in a large batch, which this makes of copies.
  void Expect(const std::string& op, std::vector<Tensor> inputs, List<Attribute> attributes,
              const ExpectedOutput& expected) {
    ExpectFromEveryKernel(op, inputs, attributes, {expected}, NextLayout());
    if (!device().is_cuda() || Flip()) return;
    const Dims& shape = expected.values.shape;
    const std::int64_t most = OneOf({1 << 22, 1 << 24, 1 << 26});
    for (std::int64_t size = std::max(NumElements(shape), inputs.front().numel()); size < most / 2;
         size *= 2) {
      for (Tensor& input : inputs) {
        if (input.defined()) input = Concat(context_, {input, input}, 0);
      }
    }
    const Tensor all =
        Call(context_, op, std::vector<Input>(inputs.begin(), inputs.end()), attributes).front();
    const Tensor last =
        all.AsStrided(shape, all.strides(), (all.shape()[0] - shape[0]) * all.strides()[0]);
    EXPECT_TRUE(Near(Download(last), expected.values, expected.tolerance))
        << op << " to " << ToString(all.shape());
  }

  void ExpectLinear(const std::string& op, const Dims& shape, const std::vector<AxisWeights>& axes,
                    List<Attribute> attributes) {
    const Array x = Draw(shape);
    const Array out_grad = Draw(ShapeOf(shape, axes));
    Array out = FilledArray(out_grad.shape, 0);
    Array x_grad = FilledArray(shape, 0);
    const auto terms = TermsOf(shape, out.shape, axes);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      for (const Term& term : terms[i]) {
        out.values[i] += term.weight * x.values[term.input];
        x_grad.values[term.input] += term.weight * out_grad.values[i];
      }
    }
    // In float64, a position's rounding shows as much as a sum's.
    const double scale =
        dtype_ == DType::kFloat64 ? static_cast<double>(std::ranges::max(shape)) : 1;
    Expect(op, {Given(Formatted(x))}, attributes, RoundedOnce(dtype_, Formatted(out), scale));
    std::vector<Tensor> inputs = {Given(Formatted(x)), Given(Formatted(out_grad))};
    if (op.starts_with("pool")) inputs.insert(inputs.begin() + 1, Tensor());
    Expect(op + "_grad", inputs, attributes, RoundedOnce(dtype_, Formatted(x_grad), 4 * scale));
  }

  void ExpectMaxima(const Dims& shape, const std::vector<AxisWeights>& axes,
                    List<Attribute> attributes) {
    const Array x = RandomArray(random_, DType::kInt8, shape, -9, 9);
    const Array out_grad = Draw(ShapeOf(shape, axes));
    Array out = out_grad;
    Array mask = out_grad;
    Array x_grad = FilledArray(shape, 0);
    const auto terms = TermsOf(shape, out.shape, axes);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Term best = std::ranges::max(
          terms[i], {}, [&](const Term& term) { return x.values[term.input].real(); });
      out.values[i] = x.values[best.input];
      mask.values[i] = static_cast<Real>(best.pixel);
      x_grad.values[best.input] += out_grad.values[i];
    }
    const std::string pool = "pool" + std::to_string(axes.size()) + "d";
    const Tensor input = Given(Formatted(x));
    const Tensor grad = Given(Formatted(out_grad));
    const ExpectedOutput maxima{dtype_, Formatted(out)};
    const ExpectedOutput routed = RoundedOnce(dtype_, Formatted(x_grad), 2);
    Expect(pool, {input}, attributes, maxima);
    Expect(pool + "_grad", {input, Tensor(), grad}, attributes, routed);
    ExpectFromEveryKernel("max_" + pool + "_with_index", {input}, attributes,
                          {maxima, ExpectedOutput{DType::kInt32, Formatted(mask)}}, NextLayout());
    ExpectFromEveryKernel("max_" + pool + "_with_index_grad",
                          {input, Upload(DType::kInt32, Formatted(mask), NextLayout()), grad},
                          attributes, {routed}, NextLayout());
  }

  Tensor Row(std::vector<Value> values) {
    const Dims shape = {1, 1, std::ssize(values)};
    return Floats({shape, std::move(values)});
  }
};

TEST_P(Separable, PoolingMatchesTheReference) {
  ForEachTrial(160, [&] {
    const auto rank = static_cast<int>(Between(random_, 1, 3));
    const Dims shape = DrawShape(rank);
    const bool adaptive = random_() % 4 == 0;
    const bool is_global = adaptive && random_() % 3 == 0;
    const bool ceil_mode = Flip();
    const bool exclusive = Flip();
    Dims taps, strides, dilations, paddings;
    std::vector<AxisWeights> axes;
    for (int axis = 0; axis < rank; ++axis) {
      const std::int64_t size = shape[2 + axis];
      strides.push_back(Between(random_, 1, 3));
      dilations.push_back(std::min<std::int64_t>(OneOf({1, 1, 2, 3, 4}), size));
      taps.push_back(is_global ? 1
                               : Between(random_, 1,
                                         adaptive ? 7
                                                  : std::min<std::int64_t>(
                                                        (size - 1) / dilations[axis] + 1, 5)));
      for (int side = 0; side < 2; ++side) paddings.push_back(Between(random_, 0, taps[axis] - 1));
      axes.push_back(adaptive ? AdaptiveWindows(size, taps[axis])
                              : Windows(size, taps[axis], strides[axis], dilations[axis],
                                        paddings[2 * axis], paddings[2 * axis + 1], ceil_mode,
                                        exclusive));
    }
    std::vector<Attribute> attributes = {{"kernel_size", taps},
                                         {"strides", strides},
                                         {"dilations", dilations},
                                         {"paddings", paddings},
                                         {"ceil_mode", ceil_mode},
                                         {"adaptive", adaptive},
                                         {"global_pooling", is_global && Flip()},
                                         {"data_format", format()}};
    ExpectMaxima(shape, axes, attributes);
    attributes.insert(attributes.end(), {{"pooling_type", "avg"}, {"exclusive", exclusive}});
    ExpectLinear("pool" + std::to_string(rank) + "d", shape, axes, attributes);
  });
}

TEST_P(Separable, ResamplingMatchesTheReference) {
  ForEachTrial(200, [&] {
    const auto rank = static_cast<int>(Between(random_, 1, 3));
    const Dims shape = DrawShape(rank);
    const std::string method =
        OneOf({"nearest", std::array{"linear", "bilinear", "trilinear"}[rank - 1],
               rank == 2 ? "bicubic" : "nearest"});
    const char* mode = OneOf({"align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric",
                              "pytorch_half_pixel"});
    const char* rounding = OneOf({"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
    std::vector<Attribute> attributes = {{"coordinate_mode", mode}, {"data_format", format()}};
    if (method == "nearest") attributes.push_back({"nearest_mode", rounding});
    const bool by_scale = Flip();
    std::vector<double> scales;
    std::vector<AxisWeights> axes;
    for (int axis = 0; axis < rank; ++axis) {
      const std::int64_t size = shape[2 + axis];
      scales.push_back(size < 3 ? 1.5 : OneOf({0.375, 0.5, 1.0, 1.25, 2.0, 2.75}));
      const std::int64_t count = by_scale ? static_cast<std::int64_t>(size * scales[axis])
                                          : Between(random_, 1, 2 * size + 3);
      if (!by_scale)
        attributes.push_back({std::array{"out_d", "out_h", "out_w"}[3 - rank + axis], count});
      axes.push_back(Samples(size, count, by_scale ? scales[axis] : 0, method, mode, rounding));
    }
    if (by_scale) attributes.push_back({"scale", scales});
    ExpectLinear(method + "_interp", shape, axes, attributes);
  });
}

// A thread block then takes several planes, and several rows of each.
TEST_P(Separable, ManyPlanesMatchTheReference) {
  ForEachTrial(8, [&] {
    const Dims shape = OneOf({Dims{3, 401, 9, 7}, Dims{2, 67, 41, 27}, Dims{1, 75, 6, 15, 13}});
    const std::int64_t taps = OneOf({2, 3, 5});
    const std::int64_t stride = Between(random_, 1, 2);
    const std::int64_t padding = (taps - 1) / 2;
    std::vector<AxisWeights> windows;
    std::vector<AxisWeights> samples;
    for (const std::int64_t size : std::span(shape.begin() + 2, shape.end())) {
      windows.push_back(Windows(size, taps, stride, 1, padding, padding, false, true));
      samples.push_back(Samples(size, size * 3 / 2, 1.5, "linear", "half_pixel", "floor"));
    }
    const bool is_deep = shape.size() == 5;
    std::vector<Attribute> attributes = {{"kernel_size", taps},
                                         {"strides", stride},
                                         {"paddings", padding},
                                         {"data_format", format()}};
    ExpectMaxima(shape, windows, attributes);
    attributes.push_back({"pooling_type", "avg"});
    ExpectLinear(is_deep ? "pool3d" : "pool2d", shape, windows, attributes);
    ExpectLinear(is_deep ? "trilinear_interp" : "bilinear_interp", shape, samples,
                 {{"coordinate_mode", "half_pixel"}, {"data_format", format()}, {"scale", 1.5}});
  });
}

// On a GPU, a thread then goes down the source, and adds each row to two rows of results.
TEST_P(Separable, VolumesThatShrinkMatchTheReference) {
  ForEachTrial(device().is_cuda() ? 32 : 4, [&] {
    const Dims small = OneOf({Dims{1, 19, 2, 5, 60}, Dims{1, 104, 2, 9, 3}, Dims{2, 7, 3, 19, 8}});
    const std::int64_t taps = OneOf({3, 4});
    const std::int64_t scale = small[1] < 8 ? OneOf({2, 3}) : 2;
    Dims large = small;
    std::vector<AxisWeights> windows;
    std::vector<AxisWeights> samples;
    for (int dim = 2; dim < small.size(); ++dim) {
      large[dim] *= scale;
      windows.push_back(Windows(large[dim], taps, 2, 1, 1, 1, false, true));
      samples.push_back(Samples(small[dim], large[dim], scale, "linear", "half_pixel", "floor"));
    }
    if (Flip())
      return ExpectLinear("pool3d", large, windows,
                          {{"kernel_size", taps},
                           {"strides", 2},
                           {"paddings", 1},
                           {"pooling_type", "avg"},
                           {"data_format", format()}});
    ExpectLinear("trilinear_interp", small, samples,
                 {{"coordinate_mode", "half_pixel"},
                  {"data_format", format()},
                  {"scale", static_cast<double>(scale)}});
  });
}

// On a GPU, a thread then writes a vector of a channels-first row.
TEST_P(Separable, RowsThatGrowToWholeVectorsMatchTheReference) {
  ForEachTrial(16, [&] {
    const Dims shape = OneOf({Dims{2, 9, 37, 12}, Dims{1, 3, 5, 6, 4}, Dims{3, 2, 1, 2}});
    const bool is_deep = shape.size() == 5;
    const std::int64_t scale = shape[shape.size() - 1] == 2 ? 4 : OneOf({2, 4});
    const bool is_linear = Flip();
    std::vector<AxisWeights> samples;
    std::vector<AxisWeights> windows;
    Dims grown = shape;
    for (int dim = 2; dim < shape.size(); ++dim) {
      samples.push_back(Samples(shape[dim], grown[dim] *= scale, scale,
                                is_linear ? "linear" : "nearest", "half_pixel", "floor"));
      windows.push_back(Windows(grown[dim], 2, 3, 1, 0, 0, false, true));
    }
    std::vector<Attribute> attributes = {{"coordinate_mode", "half_pixel"},
                                         {"data_format", format()},
                                         {"scale", static_cast<double>(scale)}};
    if (!is_linear) attributes.push_back({"nearest_mode", "floor"});
    ExpectLinear(!is_linear ? "nearest_interp"
                 : is_deep  ? "trilinear_interp"
                            : "bilinear_interp",
                 shape, samples, attributes);
    // Its gradient has columns with no tap.
    ExpectLinear(
        is_deep ? "pool3d" : "pool2d", grown, windows,
        {{"kernel_size", 2}, {"strides", 3}, {"pooling_type", "avg"}, {"data_format", format()}});
  });
  Array x = FilledArray({1, 1, 1, 4}, 1);
  x.values[1] = INFINITY;
  x.values[2] = NAN;
  EXPECT_TRUE(Holds(Call(context_, "nearest_interp", {Floats(x)},
                         {{"out_h", 1}, {"out_w", 8}, {"align_corners", false}})[0],
                    {1, 1, INFINITY, INFINITY, NAN, NAN, 1, 1}));
}

// Such a row has one tap, and the next row's taps start before it.
TEST_P(Separable, CubicRowsMayLandOnARowOfTheSource) {
  ForEachTrial(24, [&] {
    const std::int64_t scale = Between(random_, 2, 3);
    const char* mode = scale == 2 ? "asymmetric" : "half_pixel";
    const Dims shape = {1, 8, Between(random_, 9, 20), 6};
    std::vector<AxisWeights> axes;
    for (const std::int64_t size : {shape[2], shape[3]})
      axes.push_back(
          Samples(size, size * scale, static_cast<double>(scale), "bicubic", mode, "floor"));
    ExpectLinear("bicubic_interp", shape, axes,
                 {{"coordinate_mode", mode},
                  {"data_format", format()},
                  {"scale", std::vector(2, static_cast<double>(scale))}});
  });
}

TEST_P(Separable, CeilModeAddsNoWindowOfPaddingAndCountsNoOverhang) {
  EXPECT_TRUE(
      Holds(MaxPool(context_, Row({1, 2, 3, 4, 5}), {{2}, {2}, {1}, {1}, true}), {1, 3, 5}));
  const Tensor x = Row({1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(
      Holds(AveragePool(context_, x, {{3}, {2}, {1}, {1}, true, false}), {1, 3, 5, 3}, 1e-6));
  EXPECT_TRUE(
      Holds(AveragePool(context_, x, {{3}, {2}, {1}, {1}, true, true}), {1.5, 3, 5, 6}, 1e-6));
}

TEST_P(Separable, AdaptiveWindowsRoundTheirEndsUp) {
  const PoolOptions to_three = {.kernel_size = {3}, .adaptive = true};
  EXPECT_TRUE(
      Holds(AveragePool(context_, Row({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), to_three), {1.5, 4.5, 7.5}));
  EXPECT_TRUE(Holds(AveragePool(context_, Row({1, 3}), to_three), {1, 2, 3}));
  const Tensor long_row = Floats(FilledArray({1, 1, 300000}, 0.1F));
  EXPECT_TRUE(Holds(AveragePool(context_, long_row, to_three), {0.1F, 0.1F, 0.1F}, 2e-6));
  EXPECT_TRUE(Holds(AveragePool(context_, long_row.AsStrided({1, 1, 100000, 3}, {}), to_three),
                    std::vector<Value>(9, 0.1F), 2e-6));
}

TEST_P(Separable, LongWindowsNeedLittleScratchAndFarTapsLittleTime) {
  const Tensor x = Floats(FilledArray({1, 1, 200000}, 1));
  EXPECT_LT(Plan(context_, SignatureOf("pool1d", {x}, {{"kernel_size", 1024}})).workspace_bytes(),
            8 << 20);
  const PoolOptions halves = {.kernel_size = {2}, .dilations = {100000}};
  Tensor x_grad;
  AveragePool.Grad(context_, x, AveragePool(context_, x, halves), halves, &x_grad);
  EXPECT_TRUE(Near(Download(x_grad), FilledArray(x.shape(), 0.5)));
}

TEST_P(Separable, MaximaTakeInfinitiesAndNan) {
  const Tensor lowest = Floats(FilledArray({1, 1, 2, 2}, -INFINITY));
  Tensor out, mask, x_grad;
  MaxPoolWithIndex(context_, lowest, {{2}}, &out, &mask);
  EXPECT_TRUE(Holds(out, {-INFINITY}));
  EXPECT_TRUE(Holds(mask, {0}));
  const Tensor one = Floats(FilledArray({1, 1, 1, 1}, 1));
  MaxPool.Grad(context_, lowest, one, {{2}}, &x_grad);
  EXPECT_TRUE(Holds(x_grad, {1, 0, 0, 0}));
  for (const Real wild : {-1, 4, INT32_MAX, INT32_MIN}) {
    MaxPoolWithIndexGrad(context_, lowest, Upload(DType::kInt32, FilledArray({1, 1, 1, 1}, wild)),
                         one, {{2}}, &x_grad);
    EXPECT_TRUE(Holds(x_grad, {0, 0, 0, 0}));
  }
  for (int place = 0; place < 4; ++place) {
    Array x = FilledArray({1, 1, 2, 2}, 1);
    x.values[place] = NAN;
    MaxPoolWithIndex(context_, Floats(x), {{2}}, &out, &mask);
    EXPECT_TRUE(Holds(out, {NAN}));
    EXPECT_TRUE(Holds(mask, {static_cast<Real>(place)}));
  }
  // Each channel has its first maximum, or its first NaN, at the place of its number.
  Array x = FilledArray({1, 4, 2, 2}, -INFINITY);
  for (const int place : {5, 7}) x.values[place] = NAN;
  for (const int place : {10, 11, 15}) x.values[place] = 1;
  Tensor maxima, places;
  MaxPoolWithIndex(context_, Floats(x, Layout::kChannelsLast), {{2}}, &maxima, &places);
  EXPECT_TRUE(Holds(maxima, {-INFINITY, NAN, 1, 1}));
  EXPECT_TRUE(Holds(places, {0, 1, 2, 3}));
  EXPECT_TRUE(Holds(MaxPool(context_, Row({NAN, 1, 2, 3, NAN}), {{2}}), {NAN, 2, 3, NAN}));
}

TEST_P(Separable, ResamplesAxesOfOneAndUsesTheGivenScale) {
  const Tensor column = Floats({{1, 1, 3, 1}, {0, 2, 4}});
  EXPECT_TRUE(Holds(BilinearInterp(context_, column, {{5, 1}}), {0, 1, 2, 3, 4}));
  EXPECT_TRUE(Holds(BicubicInterp(context_, column, {{5, 1}}), {0, 0.8125, 2, 3.1875, 4}));
  EXPECT_TRUE(Holds(BicubicInterp(context_, column, {{1, 1}}), {0}));
  const auto linear = [&](const Tensor& x, const Dims& size, double scale) {
    return LinearInterp(context_, x, {size, {scale}, false, 0});
  };
  EXPECT_TRUE(Holds(linear(Row({0, 10, 20}), {}, 1.5), {0, 5, 35.0 / 3, 55.0 / 3}, 1e-6));
  EXPECT_TRUE(Holds(linear(Row({0, 10, 20}), {4}, 0), {0, 6.25, 13.75, 20}));
  EXPECT_TRUE(Holds(linear(Row({0, 10, 20}), {1}, 0), {10}));
  // A neighbour whose weight is 0 has no part in the result.
  EXPECT_TRUE(Holds(LinearInterp(context_, Row({1, INFINITY, 3}), {{3}}), {1, INFINITY, 3}));
}

TEST_P(Separable, HalfPrecisionGradientsDoNotStall) {
  for (const auto& [function, size] : {std::pair{NearestInterp, Dims{64, 64}},
                                       {BilinearInterp, {64, 64}},
                                       {BicubicInterp, {64, 64}},
                                       {TrilinearInterp, {16, 16, 16}}}) {
    Dims shape = {1, 1};
    for (const std::int64_t side : size) shape.push_back(side);
    Tensor x_grad;
    function.Grad(context_, Upload(DType::kFloat16, FilledArray(Dims::Filled(shape.size(), 1), 0)),
                  Upload(DType::kFloat16, FilledArray(shape, 1)), {size, {}, false, 0}, &x_grad);
    EXPECT_TRUE(Holds(x_grad, {4096}));
  }
}

TEST_P(Separable, TakeEmptyBatchesAndKeepTheMemoryOrder) {
  const Tensor empty = Floats(FilledArray({0, 3, 4, 4}, 0));
  EXPECT_EQ(MaxPool(context_, empty, {{2}, {2}}).shape(), Dims({0, 3, 2, 2}));
  EXPECT_EQ(BilinearInterp(context_, empty, {.scale = {2}}).shape(), Dims({0, 3, 8, 8}));
  const Tensor last = Floats(FilledArray({2, 3, 4, 4}, 0), Layout::kChannelsLast);
  EXPECT_EQ(AveragePool(context_, last, {{2}}).strides()[1], 1);
  EXPECT_EQ(NearestInterp(context_, last, {.scale = {2}}).strides()[1], 1);
}

PHI_TEST_ON_ALL_TARGETS(Separable);

}  // namespace
}  // namespace phi::testing
