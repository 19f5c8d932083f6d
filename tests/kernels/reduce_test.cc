// Reductions over any axes, and their gradients.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

class Reductions : public LayerTest {
 protected:
  /// A tensor's shape and some of its axes.
  struct Case {
    Dims shape;
    Dims axes;
    bool keepdim;

    bool Reduces(int dim) const { return axes.empty() || std::ranges::count(axes, dim) > 0; }
    Dims Reduced(const Dims& dims, std::int64_t filler) const {
      Dims result;
      for (int dim = 0; dim < dims.size(); ++dim) {
        if (!Reduces(dim) || keepdim) result.push_back(Reduces(dim) ? filler : dims[dim]);
      }
      return result;
    }
    Dims ResultShape() const { return Reduced(shape, 1); }
    /// For each result, its elements in row-major order.
    std::vector<std::vector<std::int64_t>> Terms() const {
      std::vector<std::vector<std::int64_t>> terms(NumElements(ResultShape()));
      std::int64_t i = 0;
      for (const Dims& position : Positions(shape))
        terms[IndexOf(Reduced(position, 0), ResultShape())].push_back(i++);
      return terms;
    }
  };

  // One dim is often long, so that every way to cut the work is taken.
  Case DrawCase() {
    Case drawn{.keepdim = Flip()};
    const auto rank = static_cast<int>(Between(random_, 0, 4));
    for (int dim = 0; dim < rank; ++dim) {
      drawn.shape.push_back(OneOf({1, 2, 3, 5, 8, 16}));
      if (Flip()) drawn.axes.push_back(dim);
    }
    if (rank > 0) {
      std::int64_t& size = drawn.shape[static_cast<int>(Between(random_, 0, rank - 1))];
      size = std::min<std::int64_t>(OneOf({1, 40, 49, 520, 2000, 40000}),
                                    80000 * size / NumElements(drawn.shape));
    }
    return drawn;
  }
};

TEST_P(Reductions, SumsAndMeansMatchTheReference) {
  ForEachTrial(120, [&] {
    const Case c = DrawCase();
    const Array x = Draw(c.shape);
    const Array out_grad = Draw(c.ResultShape());
    const bool is_mean = Flip();
    Array out = FilledArray(c.ResultShape(), 0);
    Array x_grad = x;
    const auto terms = c.Terms();
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Real share = is_mean ? Real{1} / terms[i].size() : 1;
      for (const std::int64_t term : terms[i]) {
        out.values[i] += x.values[term] * share;
        x_grad.values[term] = out_grad.values[i] * share;
      }
    }
    const std::vector<Attribute> attributes = {{"axis", c.axes}, {"keepdim", c.keepdim}};
    const double scale = dtype_ == DType::kFloat64 ? std::sqrt(terms[0].size()) : 1e-3;
    ExpectFromEveryKernel(is_mean ? "mean" : "sum", {Given(x)}, attributes,
                          {RoundedOnce(dtype_, out, scale)}, NextLayout());
    ExpectFromEveryKernel(is_mean ? "mean_grad" : "sum_grad", {Given(x), Given(out_grad)},
                          attributes, {RoundedOnce(dtype_, x_grad, 0)}, NextLayout());
  });
}

TEST_P(Reductions, GlobalMeansMatchTheReference) {
  ForEachTrial(48, [&] {
    const Dims shape = {OneOf({1, 3}), OneOf({8, 24, 264}), OneOf({1, 49, 700})};
    const Array x = Draw(shape);
    Array means = FilledArray({shape[0], shape[1]}, 0);
    for (std::size_t i = 0; i < x.values.size(); ++i)
      means.values[i / shape[2]] += x.values[i] / static_cast<Real>(shape[2]);
    const Layout layout = OneOf({Layout::kChannelsLast, Layout::kSlicedChannelsLast,
                                 Layout::kRowMajor, Layout::kMisaligned});
    ExpectFromEveryKernel("mean", {Upload(dtype_, x, layout)}, {{"axis", 2}},
                          {RoundedOnce(dtype_, means, dtype_ == DType::kFloat64 ? 1 : 1e-3)},
                          NextLayout());
  });
}

TEST_P(Reductions, ExtremesShareTheirGradientAndTheFirstHasTheIndex) {
  ForEachTrial(120, [&] {
    Case c = DrawCase();
    if (c.axes.size() > 1 && Flip()) c.axes = {c.axes[0]};
    const Array x = RandomArray(random_, DType::kInt8, c.shape, 0, 100);
    const Array out_grad = Draw(c.ResultShape());
    const bool is_max = Flip();
    Array out = FilledArray(c.ResultShape(), 0);
    Array index = out;
    Array x_grad = FilledArray(c.shape, 0);
    const auto terms = c.Terms();
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const auto key = [&](std::int64_t term) { return x.values[term].real() * (is_max ? -1 : 1); };
      const auto best = std::ranges::min_element(terms[i], {}, key);
      out.values[i] = x.values[*best];
      index.values[i] = static_cast<Real>(best - terms[i].begin());
      const auto ties = static_cast<Real>(std::ranges::count(terms[i], key(*best), key));
      for (const std::int64_t term : terms[i])
        x_grad.values[term] = key(term) == key(*best) ? out_grad.values[i] / ties : 0;
    }
    const std::string name = is_max ? "max" : "min";
    const std::vector<Attribute> attributes = {{"axis", c.axes}, {"keepdim", c.keepdim}};
    ExpectFromEveryKernel(name + "_grad", {Given(x), Given(out), Given(out_grad)}, attributes,
                          {RoundedOnce(dtype_, x_grad, 0)}, NextLayout());
    if (Flip())
      dtype_ = OneOf({DType::kUInt8, DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64});
    ExpectFromEveryKernel(Flip() ? name : "a" + name, {Given(x)}, attributes,
                          {ExpectedOutput{dtype_, out}}, NextLayout());
    if (c.axes.size() > 1) return;
    const DType index_dtype = OneOf({DType::kInt32, DType::kInt64});
    ExpectFromEveryKernel("arg" + name, {Given(x)},
                          {{"axis", c.axes.empty() ? 0 : c.axes[0]},
                           {"flatten", c.axes.empty()},
                           {"keepdims", c.keepdim},
                           {"dtype", index_dtype}},
                          {ExpectedOutput{index_dtype, index}}, NextLayout());
  });
}

TEST_P(Reductions, NanWinsWhereverItLies) {
  for (std::int64_t size = 1; size <= 70; ++size) {
    Array x = FilledArray({size, size}, 1);
    Array places = FilledArray({size}, 0);
    for (std::int64_t i = 0; i < size; ++i) {
      x.values[i * size + i] = NAN;
      places.values[i] = static_cast<Real>(i);
    }
    for (const int axis : {0, 1}) {
      for (const ReduceFunction& reduce : {Max, Min})
        EXPECT_TRUE(
            Near(Download(reduce(context_, Floats(x), {{axis}})), FilledArray({size}, NAN)));
      EXPECT_TRUE(Near(Download(Argmax(context_, Floats(x), {axis})), places));
      EXPECT_TRUE(Near(Download(Argmin(context_, Floats(x), {axis})), places));
    }
  }
  const Tensor lowest = Floats(FilledArray({2}, -INFINITY));
  EXPECT_TRUE(Holds(Max(context_, lowest), {-INFINITY}));
  EXPECT_TRUE(Holds(Argmax(context_, lowest), {0}));
}

TEST_P(Reductions, SumsDoNotStallOrOverflowOnTheWay) {
  const Tensor halves = Upload(DType::kFloat16, FilledArray({70000}, 1));
  EXPECT_TRUE(Holds(Mean(context_, halves), {1}));
  EXPECT_TRUE(Holds(Call(context_, "sum", {halves}, {{"dtype", DType::kFloat32}})[0], {70000}));
  EXPECT_TRUE(Holds(Mean(context_, Floats(FilledArray({100}, 0x1p127))), {0x1p127}));
  const Tensor total = Sum(context_, Upload(DType::kInt32, FilledArray({3}, INT32_MAX)));
  EXPECT_EQ(total.dtype(), DType::kInt64);
  EXPECT_TRUE(Holds(total, {3.0L * INT32_MAX}));
  EXPECT_TRUE(Holds(Sum(context_, Upload(DType::kBool, FilledArray({300}, 1))), {300}));
  EXPECT_TRUE(Holds(Mean(context_, Upload(DType::kInt64, {{2}, {-0x1p40, 0x1p40 + 1}})), {0.5}));
}

TEST_P(Reductions, TakeEmptyAndBroadcastTensors) {
  const Tensor empty = Floats(FilledArray({2, 0}, 0));
  EXPECT_TRUE(Holds(Sum(context_, empty, {{1}}), {0, 0}));
  EXPECT_TRUE(Holds(Mean(context_, empty), {NAN}));
  EXPECT_EQ(Max(context_, empty, {{0}}).shape(), Dims{0});
  EXPECT_TRUE(Refuses([&] { Max(context_, empty); }, {"empty axis", "[2,0]"}));
  const Tensor repeated = Floats({{2}, {1, 2}}).AsStrided({40, 2}, {0, 1});
  EXPECT_TRUE(Holds(Sum(context_, repeated, {{0}}), {40, 80}));
  EXPECT_TRUE(Holds(Argmax(context_, repeated, {.flatten = true}), {1}));
}

TEST_P(Reductions, HaveTheSameBitsOnAnyNumberOfThreads) {
  const Tensor x = Upload(DType::kFloat64, RandomArray(random_, DType::kFloat64, {60000, 5}));
  ContextOptions options = Options();
  options.threads = 1;
  Context alone(options);
  for (const Dims& axes : {Dims{0}, Dims{}})
    EXPECT_TRUE(
        Near(Download(Sum(context_, x, {axes})), testing::Download(alone, Sum(alone, x, {axes}))));
}

PHI_TEST_ON_ALL_TARGETS(Reductions);

}  // namespace
}  // namespace phi::testing
