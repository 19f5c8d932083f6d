#include "tests/support/matmul_case.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Matmuls : public TargetTest {
 protected:
  template <class Body>
  void ForRandomCases(const Body& body) {
    random_.seed(random_() + static_cast<int>(GetParam().isa));
    for (int trial = 0; trial < Scaled(80) && !HasFailure(); ++trial) {
      dtype_ = kFloatDTypes[trial % kFloatDTypes.size()];
      is_plain_ = Flip();
      body(RandomMatmulCase(random_));
    }
  }

  Layout NextLayout() { return is_plain_ ? Layout::kRowMajor : RandomLayout(random_); }
  Array Draw(const Dims& shape) { return RandomArray(random_, dtype_, shape); }
  Tensor Place(const Array& array) { return Upload(dtype_, array, NextLayout()); }
  ExpectedOutput Sums(const Array& sums, std::int64_t terms) const {
    return RoundedOnce(dtype_, sums, 4 * std::sqrt(static_cast<double>(terms)));
  }
  void ExpectProduct(const MatmulCase& c) {
    const Array x = Draw(c.x_shape());
    const Array y = Draw(c.y_shape());
    ExpectFromEveryKernel("matmul", {Place(x), Place(y)}, c.attributes(),
                          {Sums(c.Forward(x, y), c.terms)}, NextLayout());
  }

  DType dtype_ = DType::kFloat32;
  bool is_plain_ = true;
};

TEST_P(Matmuls, MatchTheReference) {
  UntilEveryCandidateRan("matmul", kFloatDTypes, {},
                         [&] { ForRandomCases([&](const MatmulCase& c) { ExpectProduct(c); }); });
}

TEST_P(Matmuls, TakeTheHeadsOfAttentionInAnyLayout) {
  is_plain_ = false;
  for (int trial = 0; trial < Scaled(40) && !HasFailure(); ++trial) {
    dtype_ = OneOf({DType::kFloat16, DType::kBFloat16});
    std::array<std::int64_t, 3> sizes = {OneOf({17, 32, 49, 64}), OneOf({1, 49, 64, 70}),
                                         OneOf({16, 49, 136, 196})};
    std::ranges::shuffle(sizes, random_);
    ExpectProduct({{2, 3}, {2, 3}, sizes[0], sizes[1], sizes[2], Flip(), Flip()});
  }
}

TEST_P(Matmuls, TakeManyRowsTimesATinyMatrix) {
  is_plain_ = false;
  for (int trial = 0; trial < Scaled(40) && !HasFailure(); ++trial) {
    dtype_ = OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16});
    const MatmulCase c{{},
                       {},
                       OneOf({1, 85, 680, 2049, 5000}),
                       Between(random_, 1, 8),
                       Between(random_, 1, 8),
                       Flip(),
                       Flip()};
    const Array x = Draw(c.x_shape());
    const Array y = Draw(c.y_shape());
    const Array bias = Draw({c.columns});
    const Array residual = Draw(c.out_shape());
    ExpectedOutput expected = Sums(c.Forward(x, y), c.terms + 2);
    for (std::size_t i = 0; i < expected.values.values.size(); ++i) {
      Value& value = expected.values.values[i];
      expected.library_rounding = std::max(
          expected.library_rounding, Epsilon(dtype_) / 2 * static_cast<double>(std::abs(value)));
      value += bias.values[i % c.columns] + residual.values[i];
    }
    ExpectFromEveryKernel("matmul", {Place(x), Place(y), Place(bias), Place(residual)},
                          c.attributes(), {expected}, NextLayout());
  }
}

TEST_P(Matmuls, FuseBiasResidualAndActivation) {
  UntilEveryCandidateRan("matmul", kFloatDTypes, {}, [&] {
    ForRandomCases([&](const MatmulCase& c) {
      const Array x = Draw(c.x_shape());
      const Array y = Draw(c.y_shape());
      const Array bias = Draw({c.columns});
      const Array residual = Draw(c.out_shape());
      const bool has_bias = Flip();
      const bool has_residual = Flip();
      const auto activation = static_cast<Activation>(Flip() ? 0 : random_() % 9);
      ExpectedOutput expected = Sums(c.Forward(x, y), c.terms + 2);
      for (std::size_t i = 0; i < expected.values.values.size(); ++i) {
        Value& value = expected.values.values[i];
        // No activation is steeper than 1.5.
        expected.library_rounding =
            std::max(expected.library_rounding,
                     1.5 * Epsilon(dtype_) / 2 * static_cast<double>(std::abs(value)));
        if (has_bias) value += bias.values[i % c.columns];
        if (has_residual) value += residual.values[i];
        value = Activate(activation, value.real());
      }
      std::vector<Attribute> attributes = c.attributes();
      attributes.insert(attributes.end(),
                        {{"activation", ToString(activation)}, {"fuse_alpha", 0.125}});
      ExpectFromEveryKernel("matmul",
                            {Place(x), Place(y), has_bias ? Place(bias) : Tensor(),
                             has_residual ? Place(residual) : Tensor()},
                            attributes, {expected}, NextLayout());
    });
  });
}

TEST_P(Matmuls, AddToTheirResidualInPlace) {
  const MatmulCase c{.rows = 50, .columns = 70, .terms = 1500};
  const Array x = Draw(c.x_shape());
  const Array y = Draw(c.y_shape());
  Array sums = c.Forward(x, y);
  for (Value& value : sums.values) value += 100;
  Tensor out = Upload(dtype_, FilledArray(c.out_shape(), 100));
  FusedMatmul(context_, Place(x), Place(y), {.residual = out}, {}, &out);
  EXPECT_TRUE(Near(Download(out), sums, Sums(sums, c.terms).tolerance));
}

TEST_P(Matmuls, GradientsMatchTheReference) {
  ForRandomCases([&](const MatmulCase& c) {
    const Array x = Draw(c.x_shape());
    const Array y = Draw(c.y_shape());
    const Array grad = Draw(c.out_shape());
    const std::int64_t items = NumElements(c.batch());
    const std::vector inputs = {Place(x), Place(y), Place(grad)};
    ExpectFromEveryKernel("matmul_grad", inputs, c.attributes(),
                          {Sums(c.XGrad(y, grad), items * c.columns), std::nullopt}, NextLayout());
    ExpectFromEveryKernel("matmul_grad", inputs, c.attributes(),
                          {std::nullopt, Sums(c.YGrad(x, grad), items * c.rows)}, NextLayout());
  });
}

TEST_P(Matmuls, TakeRepeatedRowsAndTerms) {
  const MatmulCase c{.rows = 37, .columns = 24, .terms = 48};
  const Array row = Draw({c.terms});
  const Array y = Draw({c.columns});
  ExpectFromEveryKernel(
      "matmul",
      {Place(row).AsStrided(c.x_shape(), {0, 1}), Place(y).AsStrided(c.y_shape(), {0, 1})}, {},
      {Sums(c.Forward(BroadcastTo(row, c.x_shape()), BroadcastTo(y, c.y_shape())), c.terms)});
}

TEST_P(Matmuls, NeedNoWorkspace) {
  ContextOptions options = Options();
  options.workspace_limit = 0;
  Context frugal(options);
  const MatmulCase c{{2, 1}, {3}, 33, 65, 17};
  const Array x = Draw(c.x_shape());
  const Array y = Draw(c.y_shape());
  EXPECT_TRUE(Near(Download(Matmul(frugal, Upload(dtype_, x, Layout::kReversed), Place(y))),
                   c.Forward(x, y), {0, 1e-5}));
}

TEST_P(Matmuls, KeepNanInItsRow) {
  const MatmulCase c{.rows = 19, .columns = 21, .terms = 23};
  Array x = Draw(c.x_shape());
  x.values[5 * c.terms] = NAN;
  const Array y = Draw(c.y_shape());
  ExpectFromEveryKernel("matmul", {Place(x), Place(y)}, {}, {Sums(c.Forward(x, y), c.terms)});
}

TEST_P(Matmuls, SumHalvesInFloat32) {
  constexpr std::int64_t kTerms = 1 << 15;
  const Tensor ones = Upload(DType::kBFloat16, FilledArray({3, kTerms}, 1));
  ExpectFromEveryKernel("matmul", {ones, ones}, {{"transpose_y", true}},
                        {ExpectedOutput{DType::kBFloat16, FilledArray({3, 3}, kTerms)}});
}

// Whether the 1 survives depends on which terms are added first.
TEST_P(Matmuls, DoNotDependOnAnOperandsAddress) {
  if (device().is_cuda()) GTEST_SKIP() << "cuBLASLt's kernels do";
  constexpr std::int64_t kRows = 32, kTerms = 48;
  const Tensor y = Upload(DType::kBFloat16, FilledArray({kTerms, 64}, 1));
  const auto product_at = [&](std::int64_t offset) {
    Array x = FilledArray({kRows * kTerms + offset}, 0);
    for (std::int64_t row = offset; row < std::ssize(x.values); row += kTerms) {
      x.values[row] = 0x1p26;
      x.values[row + 16] = -0x1p26;
      x.values[row + 18] = 1;
    }
    const Tensor all = Upload(DType::kBFloat16, x);
    return Download(Matmul(context_, all.AsStrided({kRows, kTerms}, {kTerms, 1}, offset), y));
  };
  for (const std::int64_t offset : {8, 16, 24})
    EXPECT_TRUE(Near(product_at(offset), product_at(0)));
}

TEST_P(Matmuls, KeepSubnormalBFloat16sWhenStrict) {
  if (device().is_cuda()) GTEST_SKIP() << "Only the CPU's instructions flush them";
  ContextOptions options = Options();
  options.strict = true;
  Context strict(options);
  const Tensor tiny = Upload(DType::kBFloat16, FilledArray({64, 64}, 0x1p-130));
  const Tensor large = Upload(DType::kBFloat16, FilledArray({64, 64}, 0x1p124));
  EXPECT_TRUE(Near(Download(Matmul(strict, tiny, large)), FilledArray({64, 64}, 1)));
  const Tensor image = tiny.AsStrided({1, 64, 8, 8}, {});
  EXPECT_TRUE(Near(Download(Conv2d(strict, image, large.AsStrided({64, 64, 1, 1}, {}))),
                   FilledArray(image.shape(), 1)));
}

PHI_TEST_ON_ALL_TARGETS(Matmuls);

}  // namespace
}  // namespace phi::testing
