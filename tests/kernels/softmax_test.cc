// Softmax, its logarithm, its cross-entropy, and their gradients.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

class Softmaxes : public LayerTest {
 protected:
  // Sizes on both sides of a vector, a warp's share and a thread block's, along any axis.
  template <class Body>
  void ForEachProblem(const Body& body) {
    for (const std::int64_t size :
         {1, 2, 7, 16, 19, 32, 33, 128, 200, 768, 1031, 4096, 8200, 16392, 20001}) {
      ForEachTrial(8, [&] {
        const std::int64_t lines = Between(random_, 1, std::min<std::int64_t>(150, 25000 / size));
        Dims shape =
            OneOf({Dims{lines, 1, 1}, Dims{2, 1, lines}, Dims{1, lines, 2}, Dims{2, lines, 1}});
        axis_ = static_cast<int>(std::ranges::find(shape, 1) - shape.begin());
        per_line_ = shape;
        shape[axis_] = size;
        body(shape);
      });
    }
  }

  /// Calls visit(element, its line, its place along the line).
  template <class Visit>
  void ForEachElement(const Dims& shape, const Visit& visit) const {
    const std::int64_t step = RowMajorStrides(shape)[axis_];
    for (std::int64_t i = 0; i < NumElements(shape); ++i)
      visit(i, i / step / shape[axis_] * step + i % step, i / step % shape[axis_]);
  }

  Array LogSoftmaxOf(Array x) const {
    Array sums = FilledArray(per_line_, 0);
    ForEachElement(x.shape, [&](auto i, auto line, auto) {
      sums.values[line] += std::exp(x.values[i].real());
    });
    ForEachElement(x.shape, [&](auto i, auto line, auto) {
      x.values[i] -= std::log(sums.values[line].real());
    });
    return x;
  }
  static Array Exponentials(Array x) {
    for (Value& value : x.values) value = std::exp(value.real());
    return x;
  }
  Array InDType(Array x) const {
    for (Value& value : x.values) value = Rounded(value, dtype_);
    return x;
  }
  Attribute Axis() { return {"axis", Flip() ? axis_ : axis_ - 3}; }

  int axis_ = 0;
  Dims per_line_;
};

TEST_P(Softmaxes, MatchTheReferenceBothWays) {
  ForEachProblem([&](const Dims& shape) {
    const Array x = Draw(shape, -6, 6);
    const Array out_grad = Draw(shape);
    for (const bool is_log : {false, true}) {
      const std::string op = is_log ? "log_softmax" : "softmax";
      const Array exact = is_log ? LogSoftmaxOf(x) : Exponentials(LogSoftmaxOf(x));
      ExpectFromEveryKernel(op, {Given(x)}, {Axis()}, {RoundedOnce(dtype_, exact, is_log ? 1 : 0)},
                            NextLayout());
      const Array out = InDType(exact);
      Array sums = FilledArray(per_line_, 0);
      Array x_grad = x;
      ForEachElement(shape, [&](auto i, auto line, auto) {
        sums.values[line] += out_grad.values[i] * (is_log ? 1 : out.values[i].real());
      });
      ForEachElement(shape, [&](auto i, auto line, auto) {
        x_grad.values[i] = is_log ? out_grad.values[i] - std::exp(out.values[i]) * sums.values[line]
                                  : out.values[i] * (out_grad.values[i] - sums.values[line]);
      });
      ExpectFromEveryKernel(op + "_grad", {Given(out), Given(out_grad)}, {Axis()},
                            {RoundedOnce(dtype_, x_grad, 1)}, NextLayout());
    }
  });
}

TEST_P(Softmaxes, CrossEntropyMatchesTheReferenceBothWays) {
  ForEachProblem([&](const Dims& shape) {
    const bool is_soft = random_() % 3 == 0;
    const bool use_softmax = random_() % 4 != 0;
    const Array x = Draw(shape, use_softmax ? -6 : 0.25, 6);
    Array classes =
        RandomArray(random_, DType::kInt32, per_line_, 0, static_cast<double>(shape[axis_] - 1));
    const std::int64_t ignored = OneOf({-100, 0});
    classes.values[0] = static_cast<Real>(ignored);
    Array targets = Draw(shape, 0, 2.0 / static_cast<double>(shape[axis_]));
    if (!is_soft) {
      ForEachElement(shape, [&](auto i, auto line, auto place) {
        targets.values[i] = place != ignored && classes.values[line] == Value(place) ? 1 : 0;
      });
    }
    const Array logs = LogSoftmaxOf(x);
    const Array softmax = use_softmax ? Exponentials(logs) : x;
    const Array saved = InDType(softmax);
    const Array loss_grad = Draw(per_line_);
    Array loss = FilledArray(per_line_, 0);
    Array totals = loss;
    Array x_grad = x;
    ForEachElement(shape, [&](auto i, auto line, auto) {
      loss.values[line] -= targets.values[i] * std::log(softmax.values[i].real());
      totals.values[line] += targets.values[i];
    });
    ForEachElement(shape, [&](auto i, auto line, auto) {
      x_grad.values[i] = loss_grad.values[line] *
                         (use_softmax ? saved.values[i] * totals.values[line] - targets.values[i]
                                      : -targets.values[i] / saved.values[i]);
    });
    if (Flip()) classes.shape = {per_line_[axis_ == 0 ? 1 : 0], per_line_[axis_ == 2 ? 1 : 2]};
    const Tensor label = is_soft
                             ? Given(targets)
                             : Upload(OneOf({DType::kInt32, DType::kInt64}), classes, NextLayout());
    const std::vector<Attribute> attributes = {
        Axis(), {"soft_label", is_soft}, {"use_softmax", use_softmax}, {"ignore_index", ignored}};
    ExpectFromEveryKernel("cross_entropy_with_softmax", {Given(x), label}, attributes,
                          {Flip() ? std::optional(RoundedOnce(dtype_, softmax, 0)) : std::nullopt,
                           RoundedOnce(dtype_, loss, 1)},
                          NextLayout());
    ExpectFromEveryKernel("cross_entropy_with_softmax_grad",
                          {label, Given(saved), Given(loss_grad)}, attributes,
                          {RoundedOnce(dtype_, x_grad, 1)}, NextLayout());
  });
}

TEST_P(Softmaxes, TakeExtremes) {
  const Array x = {
      {4, 3}, {1000, 1000, -1000, -INFINITY, 0, 0, 1, NAN, 2, -INFINITY, -INFINITY, -INFINITY}};
  for (const Layout layout : {Layout::kRowMajor, Layout::kColumnMajor}) {
    Tensor tensor = Floats(x, layout);
    Softmax(context_, tensor, -1, &tensor);
    EXPECT_TRUE(Holds(tensor, {0.5, 0.5, 0, 0, 0.5, 0.5, NAN, NAN, NAN, NAN, NAN, NAN}));
  }
  EXPECT_TRUE(Holds(Softmax(context_, Floats({{}, {3}})), {1}));
  EXPECT_EQ(Softmax(context_, Floats(FilledArray({2, 0}, 0))).shape(), Dims({2, 0}));
  EXPECT_TRUE(Holds(LogSoftmax(context_, Floats({{2}, {0, -200}})), {0, -200}));
  Tensor loss;
  CrossEntropyWithSoftmax(context_, Floats({{2, 3}, {0, -200, -INFINITY, 0, 0, -INFINITY}}),
                          Upload(DType::kInt64, {{2}, {1, 2}}), {}, nullptr, &loss);
  EXPECT_TRUE(Holds(loss, {200, INFINITY}));
}

TEST_P(Softmaxes, GradientsTakeViews) {
  Array wide = FilledArray({2, 10}, NAN);
  for (const int row : {0, 10})
    std::ranges::copy(std::array{0.5L, 0.25L, 0.25L}, wide.values.begin() + row);
  const Tensor out = Floats(wide).AsStrided({2, 3}, {10, 1});
  const Tensor grads = Floats({{3}, {1, 2, 4}});
  Tensor x_grad;
  SoftmaxGrad(context_, out, grads.AsStrided({2, 3}, {0, 1}), -1, &x_grad);
  EXPECT_TRUE(Holds(x_grad, {-0.5, 0, 0.5, -0.5, 0, 0.5}));
  SoftmaxGrad(context_, out, grads.AsStrided({2, 3}, {0, 0}), -1, &x_grad);
  EXPECT_TRUE(Holds(x_grad, {0, 0, 0, 0, 0, 0}));
}

TEST_P(Softmaxes, ALabelOutOfRangeIsNeverTakenForAClass) {
  for (const Real label : {-1.0L, 2.0L, 0x1p32L}) {
    Tensor loss = Floats(FilledArray({2, 1}, 7));
    const auto run = [&] {
      CrossEntropyWithSoftmax(context_, Floats(FilledArray({2, 2}, 0)),
                              Upload(DType::kInt64, {{2}, {0, label}}), {}, nullptr, &loss);
    };
    if (device().is_cuda()) {
      run();
      EXPECT_TRUE(Holds(loss, {std::log(2), NAN}, 1e-6));
    } else {
      EXPECT_TRUE(Refuses(run, {"label", "from 0 to 1"}));
      EXPECT_TRUE(Holds(loss, {7, 7}));
    }
  }
}

PHI_TEST_ON_ALL_TARGETS(Softmaxes);

}  // namespace
}  // namespace phi::testing
