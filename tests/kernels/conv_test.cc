#include <cstdlib>

#include "tests/support/conv_case.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

Array Sum(Array a, const Array& b) {
  std::ranges::transform(a.values, b.values, a.values.begin(), std::plus());
  return a;
}

double RootMeanSquare(const Array& array) {
  Real sum = 0;
  for (const Value& value : array.values) sum += value.real() * value.real();
  return static_cast<double>(std::sqrt(sum / std::max<Real>(1, array.values.size())));
}

// What a call must give.
struct Expectation {
  int output;
  Array values;
  /// The size of the sums before any epilogue.
  double scale;
  /// Whether a 16-bit sum is rounded before more is added to it.
  enum { kNever, kAfterALibrary, kAlways } rounds_twice = kNever;
};

// cuDNN and cuBLASLt store their sums, and the epilogue is a pass of its own.
bool CallsALibrary(std::string_view kernel) {
  const std::string_view candidate = kernel.substr(0, kernel.find(':'));
  return candidate == "cudnn" || candidate.ends_with("_gemm");
}

class Conv : public TargetTest {
 protected:
  static int Trials() { return Scaled(device().is_cuda() ? 24 : 8); }

  template <class Body>
  void ForRandomCases(int trials, const Body& body) {
    random_.seed(random_() + static_cast<int>(GetParam().isa));
    for (const ConvClass kind : kAllConvClasses) {
      for (int trial = 0; trial < trials && !HasFailure(); ++trial) {
        const std::array common = device().is_cuda() ? std::array{DType::kBFloat16, DType::kFloat16}
                                                     : std::array{DType::kFloat32, DType::kFloat32};
        dtype_ = trial % 2 == 0 ? common[trial / 2 % 2] : kFloatDTypes[random_() % 4];
        const std::int64_t pick = Between(random_, 0, 4);
        layout_ = pick == 4
                      ? std::nullopt
                      : std::optional(pick % 2 == 0 ? Layout::kRowMajor : Layout::kChannelsLast);
        threads_ = std::array{1, 3, 3, 16}[random_() % 4];
        body(RandomConvCase(random_, kind, device().is_cuda() ? 2e7 : 6e6));
      }
    }
  }

  Layout NextLayout() {
    if (layout_ == Layout::kSlicedChannelsLast && random_() % 3 == 0)
      return random_() % 4 == 0 ? Layout::kShiftedSlice : Layout::kChannelsLast;
    return layout_ ? *layout_ : RandomLayout(random_);
  }
  // TF32 holds any float16 exactly.
  Array Draw(const Dims& shape) {
    return RandomArray(random_, allows_tf32_ ? DType::kFloat16 : dtype_, shape);
  }
  Tensor Place(const Array& array) {
    return array.shape.empty() ? Tensor() : Upload(dtype_, array, NextLayout());
  }

  Tolerance ToleranceOf(const Expectation& expected, std::string_view kernel) const {
    const double summing = dtype_ == DType::kFloat64 ? 1e-13 : 5e-5;
    const double rounding = IsHalf(dtype_) ? Epsilon(dtype_) / 2 : summing;
    const bool rounds_twice =
        expected.rounds_twice == Expectation::kAlways ||
        (expected.rounds_twice == Expectation::kAfterALibrary && CallsALibrary(kernel));
    const double largest_sum = rounds_twice ? 8 * expected.scale : 0;
    return {rounding * 1.01, summing * expected.scale + rounding * largest_sum +
                                 (dtype_ == DType::kFloat16 ? 0x1p-24 : 0)};
  }

  // Those that only tuning would pick. cuDNN's are slow to build, and not ours to test.
  void AddSomeVariants(const Signature& signature, ContextOptions options,
                       std::vector<std::string>& kernels) {
    options.tuning = true;
    for (const char* candidate :
         {"depthwise_nhwc", "depthwise_toeplitz", "depthwise_tiled", "igemm_multistage",
          "igemm_sliced_k", "igemm_sm90", "igemm_small_filter"}) {
      options.force_kernel = candidate;
      Context context(options);
      for (const Verdict& verdict : Explain(context, signature)) {
        std::sample(verdict.kernels.begin(), verdict.kernels.end(), std::back_inserter(kernels), 2,
                    random_);
      }
    }
  }

  // Checks every candidate that accepts the call. With `in_place`, the output is input 3.
  void Check(const std::string& op, const std::vector<Array>& arrays, List<Attribute> attributes,
             const Expectation& expected, bool in_place = false) {
    std::vector<Tensor> tensors(arrays.size());
    std::ranges::transform(arrays, tensors.begin(),
                           [&](const Array& array) { return Place(array); });
    const std::vector<Input> inputs(tensors.begin(), tensors.end());
    const Layout layout = NextLayout();
    std::vector<Tensor*> outputs(GlobalRegistry().FindOp(op).outputs.size());
    std::optional<Buffer> out;
    const auto reset_output = [&] {
      out = in_place ? Buffer(context_, device(), dtype_, arrays[3], layout)
                     : Buffer(context_, device(), dtype_, expected.values.shape, layout);
      if (in_place) tensors[3] = out->tensor();
      outputs[expected.output] = &out->tensor();
    };
    reset_output();
    const Signature signature = SignatureOf(op, inputs, attributes, outputs);
    if (std::getenv("PHI_TEST_TRACE") != nullptr) std::cerr << ToString(signature) << '\n';
    ContextOptions options = Options();
    options.allocator = context_.options().allocator;
    options.threads = threads_;
    options.allow_tf32 = allows_tf32_;
    std::vector<std::string> kernels;
    if (!allows_tf32_) kernels = AcceptingCandidates(context_, signature);
    AddSomeVariants(signature, options, kernels);
    for (const std::string& kernel : kernels) {
      options.force_kernel = kernel;
      Context context(options);
      Plan plan(context, signature);
      if (random_() % 2 == 0) plan = plan.Packed(context, "filter", tensors[1]);
      RunInPoison(plan, context, inputs, outputs);
      EXPECT_TRUE(Near(out->Read(), expected.values, ToleranceOf(expected, kernel)))
          << plan.kernel() << "\n"
          << ToString(signature);
      reset_output();
    }
  }

  static Expectation Exactly(int output, const Array& values) {
    return {output, values, RootMeanSquare(values)};
  }

  void CheckAllPasses(const ConvCase& c) {
    const std::vector<Array> arrays = {Draw(c.input_shape()), Draw(c.filter_shape()),
                                       Draw(c.output_shape())};
    Check(c.op(), {arrays[0], arrays[1]}, c.attributes(),
          Exactly(0, c.Forward(arrays[0], arrays[1])));
    Check(c.op() + "_grad", arrays, c.attributes(), Exactly(0, c.InputGrad(arrays[1], arrays[2])));
    Check(c.op() + "_grad", arrays, c.attributes(), Exactly(1, c.FilterGrad(arrays[0], arrays[2])));
  }

  void CheckFilterGrad(const ConvCase& c) {
    const Array input = Draw(c.input_shape());
    const Array grad = Draw(c.output_shape());
    Check(c.op() + "_grad", {input, Draw(c.filter_shape()), grad}, c.attributes(),
          Exactly(1, c.FilterGrad(input, grad)));
  }

  void CheckFused(const ConvCase& c, bool activates = true) {
    const Array input = Draw(c.input_shape());
    const Array filter = Draw(c.filter_shape());
    const Array bias = random_() % 4 == 0 ? Array{} : Draw({c.output_shape()[1]});
    const Array residual = random_() % 3 == 0 ? Array{} : Draw(c.output_shape());
    const auto activation = !activates
                                ? Activation::kIdentity
                                : static_cast<Activation>(random_() % 3 == 0 ? 1 : random_() % 9);
    Expectation expected = Exactly(0, c.Forward(input, filter));
    expected.scale += 1;
    expected.rounds_twice = Expectation::kAfterALibrary;
    if (!bias.shape.empty()) {
      Array column{Dims::Filled(c.size.size() + 1, 1), bias.values};
      column.shape[0] = bias.shape[0];
      expected.values = Sum(expected.values, BroadcastTo(column, c.output_shape()));
    }
    if (!residual.shape.empty()) expected.values = Sum(expected.values, residual);
    for (Value& value : expected.values.values) value = Activate(activation, value.real());
    std::vector<Attribute> attributes = c.attributes();
    attributes.insert(attributes.end(),
                      {{"activation", ToString(activation)}, {"fuse_alpha", 0.125}});
    Check("fused_" + c.op() + "_add_act", {input, filter, bias, residual}, attributes, expected,
          !residual.shape.empty() && random_() % 2 == 0);
  }

  int threads_ = 3;
  bool allows_tf32_ = false;
  DType dtype_ = DType::kFloat32;
  std::optional<Layout> layout_;
};

TEST_P(Conv, ForwardMatchesTheReference) {
  UntilEveryCandidateRan(
      "conv2d", kFloatDTypes, {"grouped_filter_grad", "im2col_filter_grad", "regions", "scatter"},
      [&] {
        ForRandomCases(Trials(), [&](const ConvCase& c) {
          const Array input = Draw(c.input_shape());
          const Array filter = Draw(c.filter_shape());
          Check(c.op(), {input, filter}, c.attributes(), Exactly(0, c.Forward(input, filter)));
        });
      });
}

// The other tests draw few of the problems that the kernels for pairs take.
TEST_P(Conv, BFloat16WithEvenChannelsMatchesTheReference) {
  if (device().is_cuda() || GetParam().isa != Isa::kAvx512)
    GTEST_SKIP() << "Only AVX-512 has pairs";
  ForRandomCases(Scaled(3), [&](ConvCase c) {
    dtype_ = DType::kBFloat16;
    c.in_channels += c.in_channels % 2;
    c.out_channels += c.out_channels % 2;
    CheckAllPasses(c);
    CheckFused(c);
  });
}

TEST_P(Conv, InputGradientMatchesTheReference) {
  UntilEveryCandidateRan("conv2d_grad", kFloatDTypes,
                         {"grouped_filter_grad", "im2col_filter_grad", "regions"}, [&] {
                           ForRandomCases(Trials(), [&](const ConvCase& c) {
                             const Array filter = Draw(c.filter_shape());
                             const Array grad = Draw(c.output_shape());
                             Check(c.op() + "_grad", {Draw(c.input_shape()), filter, grad},
                                   c.attributes(), Exactly(0, c.InputGrad(filter, grad)));
                           });
                         });
}

TEST_P(Conv, FilterGradientMatchesTheReference) {
  UntilEveryCandidateRan(
      "conv2d_grad", kFloatDTypes,
      {"depthwise_unipass", "gemm_col2im", "planar", "pointwise_nchw", "regions", "scatter",
       "depthwise_large_stride", "depthwise_toeplitz", "igemm_sliced_k"},
      [&] {
        ForRandomCases(Trials(), [&](const ConvCase& c) { CheckFilterGrad(c); });
        // Groups that are one vector wide.
        std::tie(layout_, dtype_) = std::pair(Layout::kChannelsLast, DType::kFloat32);
        for (const std::int64_t lanes : {4, 8, 16})
          CheckFilterGrad(
              {false, 2, 3, lanes, lanes, {9, 13}, {2, 3}, {2, 1}, {1, 1}, {1, 0, 1, 2}, {0, 0}});
      });
}

TEST_P(Conv, TakesFiltersThatDwarfTheImage) {
  // Their outer taps meet only padding, or their inner ones seldom meet the source.
  for (const bool transposed : {false, true}) {
    for (const std::int64_t groups : {1, 6}) {
      const ConvCase c = {transposed, 2,      groups, 6 / groups,   3,     {3, 2},
                          {9, 15},    {2, 1}, {2, 1}, {7, 9, 7, 8}, {0, 0}};
      CheckFused(c);
      CheckFilterGrad(c);
    }
  }
}

// The volume of such a window is past 64 bits.
TEST_P(Conv, TakesHugeDilationsBesideAPlainAxis) {
  constexpr std::int64_t kHuge = INT32_MAX;
  const std::array<std::pair<std::int64_t, std::int64_t>, 4> kinds = {
      {{1, 16}, {16, 1}, {2, 8}, {2, 16}}};
  for (const auto& [groups, channels] : kinds) {
    const ConvCase c{.groups = groups,
                     .in_channels = channels,
                     .out_channels = channels,
                     .size = {2, 2, 64},
                     .taps = {2, 2, 3},
                     .strides = {1, 1, 1},
                     .dilations = {kHuge, kHuge, 1},
                     .paddings = {kHuge, 0, kHuge, 0, 1, 1},
                     .output_padding = {0, 0, 0}};
    for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
      layout_ = layout;
      CheckAllPasses(c);
    }
  }
}

TEST_P(Conv, TakesResultsWhosePartsNeedDifferentTaps) {
  if (device().is_cuda()) GTEST_SKIP() << "Only the CPU cuts them into regions";
  int cut = 0;
  for (int trial = 0; trial < Scaled(40) + 4; ++trial) {
    dtype_ = OneOf({DType::kFloat32, DType::kFloat32, DType::kBFloat16, DType::kFloat64});
    ConvCase c{Flip(), 2, OneOf({1, 1, 3}), OneOf({16, 27}), OneOf({16, 35})};
    for (int axis = 0; axis < 2; ++axis) {
      c.size.push_back(Between(random_, 1, 9));
      c.taps.push_back(Between(random_, 2, 6));
      c.strides.push_back(OneOf({1, 1, 2, 3}));
      c.dilations.push_back(OneOf({1, 3, 11}));
      const std::int64_t window = (c.taps[axis] - 1) * c.dilations[axis] + 1;
      for (int side = 0; side < 2; ++side)
        c.paddings.push_back(c.transposed ? Between(random_, 0, (window - 1) / 2)
                                          : Between(random_, window / 2, window + 1));
      c.output_padding.push_back(0);
    }
    if (c.products() > 2e7) continue;
    const Signature signature = SignatureOf(
        c.op(), {Place(Draw(c.input_shape())), Place(Draw(c.filter_shape()))}, c.attributes());
    cut += std::ranges::count(AcceptingCandidates(context_, signature), "regions") > 0 ? 1 : 0;
    CheckFused(c);
    CheckAllPasses(c);
  }
  EXPECT_GT(cut, 0);
}

TEST_P(Conv, FusesBiasResidualAndActivation) {
  ForRandomCases(Trials(), [&](const ConvCase& c) { CheckFused(c); });
}

TEST_P(Conv, DoubleGradientsMatchTheReference) {
  ForRandomCases((Trials() + 3) / 4, [&](const ConvCase& c) {
    const Array input = Draw(c.input_shape());
    const Array filter = Draw(c.filter_shape());
    const Array grad = Draw(c.output_shape());
    std::vector<Array> arrays = {input, filter, grad, Draw(c.input_shape()),
                                 Draw(c.filter_shape())};
    std::vector<Array> given = arrays;
    for (const int optional : {3, 4}) {
      if (random_() % 4 != 0) continue;
      given[optional] = {};
      std::ranges::fill(arrays[optional].values, 0);
    }
    const std::string op = c.op() + "_double_grad";
    Check(op, given, c.attributes(), Exactly(0, c.InputGrad(arrays[4], grad)));
    Check(op, given, c.attributes(), Exactly(1, c.FilterGrad(arrays[3], grad)));
    Expectation tangent =
        Exactly(2, Sum(c.Forward(arrays[3], filter), c.Forward(input, arrays[4])));
    tangent.rounds_twice = Expectation::kAlways;
    Check(op, given, c.attributes(), tangent);
  });
}

// Kernels skip the taps that meet only padding, and have other code for upsampling by 16.
TEST_P(Conv, WideWindowsMatchTheReference) {
  const std::array<ConvCase, 4> cases = {
      {{false, 2, 1, 24, 40, {21, 33}, {3, 3}, {1, 1}, {12, 9}, {12, 12, 9, 9}, {0, 0}},
       {false, 2, 20, 1, 1, {9, 14}, {13, 13}, {1, 1}, {1, 1}, {6, 6, 6, 6}, {0, 0}},
       {true, 2, 21, 1, 1, {4, 5}, {32, 32}, {16, 16}, {1, 1}, {8, 8, 8, 8}, {0, 0}},
       {true, 2, 19, 1, 1, {9, 6}, {8, 8}, {4, 4}, {1, 1}, {2, 2, 2, 2}, {0, 0}}}};
  for (const ConvCase& c : cases) {
    for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
      for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
        std::tie(layout_, dtype_) = std::pair(layout, dtype);
        CheckAllPasses(c);
      }
    }
  }
}

// On the CPU, Winograd then runs in stages that all tasks share.
TEST_P(Conv, LargeFiltersOnManyThreadsMatchTheReference) {
  threads_ = 16;
  const std::array<ConvCase, 3> cases = {
      {{false, 3, 1, 150, 101, {14, 11}, {3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}, {0, 0}},
       {false, 1, 1, 115, 130, {23, 15}, {3, 3}, {1, 1}, {2, 2}, {2, 2, 2, 2}, {0, 0}},
       {false,
        1,
        1,
        70,
        72,
        {3, 15, 14},
        {3, 3, 3},
        {1, 1, 1},
        {1, 1, 1},
        {1, 1, 1, 1, 1, 1},
        {0, 0, 0}}}};
  for (const ConvCase& c : cases) CheckAllPasses(c);
}

// On the CPU, Winograd takes these along one axis, in pieces of three to five taps.
TEST_P(Conv, LongFiltersOnManyChannelsMatchTheReference) {
  for (int trial = 0; trial < Scaled(24) && !HasFailure(); ++trial) {
    dtype_ = OneOf({DType::kFloat32, DType::kFloat32, DType::kBFloat16});
    layout_ = OneOf({Layout::kRowMajor, Layout::kChannelsLast});
    threads_ = OneOf({1, 3, 16});
    CheckAllPasses(RandomLongFilterCase(random_));
  }
}

// Long sums, more channels than one block takes, groups, and a result of three channels.
TEST_P(Conv, ChannelsFirstPointwiseMatchesTheReference) {
  layout_ = Layout::kRowMajor;
  const std::array<ConvCase, 4> cases = {
      {{false, 2, 1, 1030, 19, {9, 14}, {1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
       {false, 1, 1, 17, 801, {12, 16}, {1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
       {true, 3, 2, 40, 35, {157}, {1}, {1}, {1}, {0, 0}, {0}},
       {false, 2, 1, 50, 3, {16, 16}, {1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}, {0, 0}}}};
  for (ConvCase c : cases) {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
      dtype_ = dtype;
      CheckAllPasses(c);
      for (int trial = 0; trial < 2; ++trial) CheckFused(c);
      // bfloat16 goes in pairs.
      c.in_channels += c.in_channels % 2;
      c.out_channels += c.out_channels % 2;
    }
  }
}

TEST_P(Conv, ChannelsLastPointwiseAddsBiasAndResidual) {
  layout_ = Layout::kChannelsLast;
  for (int trial = 0; trial < Scaled(12); ++trial) {
    dtype_ = kFloatDTypes[trial % kFloatDTypes.size()];
    CheckFused({Flip(),
                2,
                1,
                OneOf({19, 64}),
                OneOf({1, 35, 72}),
                {9, 14},
                {1, 1},
                {1, 1},
                {1, 1},
                {0, 0, 0, 0},
                {0, 0}},
               /*activates=*/false);
  }
}

TEST_P(Conv, ChannelsFirstThinFilterGradientsMatchTheReference) {
  layout_ = Layout::kRowMajor;
  const std::array<ConvCase, 6> cases = {
      {{false, 2, 1, 3, 35, {61, 70}, {7, 7}, {2, 2}, {1, 1}, {3, 3, 3, 3}, {0, 0}},
       {false, 3, 1, 41, 3, {20, 23}, {3, 3}, {1, 1}, {2, 5}, {7, 0, 1, 12}, {0, 0}},
       {true, 2, 1, 33, 3, {13, 17}, {4, 4}, {2, 2}, {1, 1}, {1, 1, 1, 1}, {0, 0}},
       {false, 1, 1, 5, 32, {30, 90}, {2, 3}, {3, 7}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
       {false, 1, 1, 2, 32, {9000}, {15}, {1}, {1}, {7, 7}, {0}},
       {false,
        2,
        1,
        1,
        32,
        {5, 9, 8},
        {3, 3, 3},
        {1, 1, 1},
        {1, 1, 1},
        {1, 1, 1, 1, 1, 1},
        {0, 0, 0}}}};
  for (const ConvCase& c : cases) CheckFilterGrad(c);
}

// The CPU writes these around its caches, and on the GPU a thread block takes several tiles.
TEST_P(Conv, LargeResultsMatchTheReference) {
  dtype_ = device().is_cuda() ? DType::kBFloat16 : DType::kFloat32;
  const std::int64_t inputs = device().is_cuda() ? 8 : 3;
  const std::array<ConvCase, 4> cases = {
      {{false, 2, 1, inputs, 32, {200, 200}, {1, 3}, {1, 1}, {1, 1}, {0, 0, 1, 1}, {0, 0}},
       {false, 1, 1, inputs, 64, {200, 200}, {1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}, {0, 0}},
       {true, 1, 21, 1, 1, {171, 173}, {4, 2}, {2, 2}, {1, 1}, {1, 1, 0, 0}, {0, 0}},
       {false, 1, 48, 1, 1, {229, 227}, {3, 1}, {1, 1}, {1, 1}, {1, 1, 0, 0}, {0, 0}}}};
  for (const ConvCase& c : cases) {
    const Array input = Draw(c.input_shape());
    const Array filter = Draw(c.filter_shape());
    Expectation expected = Exactly(0, c.Forward(input, filter));
    for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
      layout_ = layout;
      Check(c.op(), {input, filter}, c.attributes(), expected);
    }
    for (Value& value : expected.values.values) value = Activate(Activation::kRelu, value.real());
    Check("fused_" + c.op() + "_add_act", {input, filter, {}, {}}, c.attributes(), expected);
  }
}

// Hopper's kernel leaves these to TMA, which clips each box at the image's edges.
TEST_P(Conv, ChannelsLastEpiloguesHoldAcrossTiles) {
  if (!device().is_cuda()) GTEST_SKIP();
  layout_ = Layout::kChannelsLast;
  for (int trial = 0; trial < Scaled(16); ++trial) {
    dtype_ = OneOf({DType::kFloat16, DType::kBFloat16});
    const bool is_large = trial % 8 == 0;
    const std::int64_t taps = is_large ? 1 : OneOf({1, 3});
    const std::int64_t pad = taps / 2;
    const std::int64_t groups = is_large ? 1 : OneOf({1, 1, 2});
    CheckFused({Flip(),
                OneOf({3, 5}),
                groups,
                is_large ? 8 : OneOf({32, 64}),
                is_large ? 72 : OneOf({8, 64, 128, 136}),
                is_large ? Dims{139, 101} : Dims{OneOf({1, 7, 18}), OneOf({7, 14, 24})},
                {taps, taps},
                {1, 1},
                {1, 1},
                {pad, pad, pad, pad},
                {0, 0}});
  }
}

TEST_P(Conv, Tf32MatchesTheReference) {
  if (!device().is_cuda()) GTEST_SKIP() << "Only GPUs have TF32";
  allows_tf32_ = true;
  ForRandomCases(Scaled(5), [&](ConvCase c) {
    dtype_ = DType::kFloat32;
    if (c.in_channels * c.out_channels == 1) return;
    if (Flip()) c.in_channels += -c.in_channels & 3;
    CheckAllPasses(c);
    CheckFused(c);
  });
  // A thread block takes several tiles.
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    layout_ = layout;
    CheckFused({false, 5, 1, 4, 20, {139, 101}, {1, 3}, {1, 1}, {1, 1}, {0, 0, 1, 1}, {0, 0}});
  }
}

// Graphs give these for the parts of a concat or a split.
TEST_P(Conv, TakesSlicesOfChannels) {
  layout_ = Layout::kSlicedChannelsLast;
  for (int trial = 0; trial < Scaled(device().is_cuda() ? 36 : 3); ++trial) {
    dtype_ = OneOf({DType::kFloat16, DType::kBFloat16, DType::kFloat32});
    const bool is_depthwise = trial % 3 == 0;
    const std::int64_t taps = trial % 3 == 1 ? 1 : 3;
    const std::int64_t pad = taps / 2;
    const auto channels = [&] { return OneOf({8, 12, 40, 64}); };
    const ConvCase c{false,
                     OneOf({1, 3}),
                     is_depthwise ? channels() : 1,
                     is_depthwise ? 1 : channels(),
                     is_depthwise ? 1 : channels(),
                     {OneOf({1, 9}), OneOf({1, 14, 14})},
                     {taps, taps},
                     {1, 1},
                     {1, 1},
                     {pad, pad, pad, pad},
                     {0, 0}};
    CheckAllPasses(c);
    CheckFused(c, /*activates=*/Flip());
  }
}

// Long sums over few pixels, which warps and clusters share.
TEST_P(Conv, LayersOfOneSmallImageMatchTheReference) {
  for (int trial = 0; trial < Scaled(device().is_cuda() ? 40 : 2); ++trial) {
    dtype_ = OneOf({DType::kFloat16, DType::kBFloat16});
    layout_ = OneOf({Layout::kChannelsLast, Layout::kSlicedChannelsLast, Layout::kRowMajor});
    const std::int64_t taps = OneOf({1, 1, 3});
    const std::int64_t pad = taps / 2;
    const ConvCase c{false,
                     1,
                     OneOf({1, 1, 2}),
                     taps == 1 ? OneOf({10, 136, 1000}) : OneOf({10, 136}),
                     OneOf({6, 40, 136}),
                     {OneOf({1, 7}), OneOf({1, 5, 10})},
                     {taps, taps},
                     {1, 1},
                     {1, 1},
                     {pad, pad, pad, pad},
                     {0, 0}};
    CheckAllPasses(c);
    CheckFused(c);
  }
}

// The CPU leaves out the taps that an edge does not need, but a corner goes with its edge.
TEST_P(Conv, DeepFiltersOnSmallImagesMatchTheReference) {
  if (device().is_cuda()) GTEST_SKIP() << "Only the CPU cuts them into regions";
  for (int trial = 0; trial < Scaled(8); ++trial) {
    dtype_ = OneOf({DType::kFloat32, DType::kFloat32, DType::kBFloat16});
    layout_ = OneOf({Layout::kRowMajor, Layout::kChannelsLast});
    const std::int64_t stride = OneOf({1, 1, 2});
    const ConvCase c{.batch = OneOf({1, 2}),
                     .in_channels = OneOf({130, 192}),
                     .out_channels = OneOf({64, 70}),
                     .size = {Between(random_, 5, 8) * stride, Between(random_, 5, 8) * stride},
                     .taps = {3, 3},
                     .strides = {stride, stride},
                     .dilations = {1, 1},
                     .paddings = {1, 1, 1, 1},
                     .output_padding = {0, 0}};
    CheckAllPasses(c);
    CheckFused(c);
  }
}

// With AVX, a vector then takes two terms of half as many channels.
TEST_P(Conv, FewResultChannelsMatchTheReference) {
  layout_ = Layout::kChannelsLast;
  for (const std::int64_t channels : {1, 4, 5, 8, 9, 16, 17, 24}) {
    const std::int64_t taps = OneOf({1, 3});
    const ConvCase c{.groups = OneOf({1, 3}),
                     .in_channels = OneOf({2, 26, 600}),
                     .out_channels = channels,
                     .size = {5, Between(random_, 3, 9)},
                     .taps = {taps, taps},
                     .strides = {1, OneOf({1, 2})},
                     .dilations = {1, 1},
                     .paddings = Dims::Filled(4, taps / 2),
                     .output_padding = {0, 0}};
    CheckFused(c);
  }
}

// A band of rows that lies all in the image has code of its own.
// The CPU's tasks share the channels then, and a row of cells can be of any short length.
TEST_P(Conv, WideDepthwiseLayersOnSmallImagesMatchTheReference) {
  for (const Layout layout : {Layout::kChannelsLast, Layout::kRowMajor}) {
    layout_ = layout;
    for (int trial = 0; trial < Scaled(4); ++trial) {
      dtype_ = OneOf({DType::kFloat32, DType::kFloat32, DType::kBFloat16});
      const std::int64_t stride = OneOf({1, 1, 2});
      CheckAllPasses({.batch = 2,
                      .groups = OneOf({272, 331}),
                      .size = {Between(random_, 4, 8), Between(random_, 3, 11)},
                      .taps = {3, 3},
                      .strides = {stride, stride},
                      .dilations = {1, 1},
                      .paddings = {1, 1, 1, 1},
                      .output_padding = {0, 0}});
    }
  }
}

TEST_P(Conv, StridedDepthwiseFiltersOnTallImagesMatchTheReference) {
  layout_ = Layout::kChannelsLast;
  for (const std::int64_t taps : {3, 5, 7}) {
    dtype_ = OneOf({DType::kFloat32, DType::kFloat32, DType::kBFloat16});
    const std::int64_t pad = taps / 2;
    const ConvCase c{.groups = 44,
                     .size = {Between(random_, 40, 47), 9},
                     .taps = {taps, taps},
                     .strides = {2, OneOf({1, 2})},
                     .dilations = {1, 1},
                     .paddings = {pad, pad, pad, pad},
                     .output_padding = {0, 0}};
    CheckAllPasses(c);
    CheckFused(c);
  }
}

TEST_P(Conv, DepthwiseFiltersOfEverySideMatchTheReference) {
  layout_ = Layout::kChannelsLast;
  for (const std::int64_t taps : {1, 3, 5, 7}) {
    for (const std::int64_t stride : {1, 1, 2, 2, 2}) {
      dtype_ = OneOf({DType::kFloat16, DType::kBFloat16, DType::kFloat32});
      const auto pad = [&] { return Flip() ? taps / 2 : Between(random_, 0, taps - 1); };
      const ConvCase c{Flip(),
                       2,
                       OneOf({8, 44}),
                       1,
                       1,
                       {Between(random_, 9, 10), Between(random_, 15, 16)},
                       {taps, taps},
                       {stride, stride},
                       {1, 1},
                       {pad(), pad(), pad(), pad()},
                       {0, 0}};
      CheckAllPasses(c);
      CheckFused(c);
    }
  }
}

// Its parts are added in vectors.
TEST_P(Conv, ALargeFilterGradientMatchesTheReference) {
  dtype_ = DType::kBFloat16;
  for (const Layout layout : {Layout::kChannelsLast, Layout::kMisalignedChannelsLast}) {
    layout_ = layout;
    CheckFilterGrad({false, 1, 1, 120, 128, {8, 9}, {3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}, {0, 0}});
  }
}

TEST_P(Conv, SumsOverNothingAreZero) {
  for (const bool transposed : {false, true}) {
    for (std::int64_t ConvCase::*emptied :
         {&ConvCase::batch, &ConvCase::in_channels, &ConvCase::out_channels}) {
      ConvCase c{transposed, 2, 1, 3, 4, {5, 6}, {2, 3}, {1, 2}, {1, 1}, {0, 0, 1, 1}, {0, 0}};
      c.*emptied = 0;
      const std::vector<Array> arrays = {Draw(c.input_shape()), Draw(c.filter_shape()),
                                         Draw(c.output_shape())};
      Check(c.op(), {arrays[0], arrays[1]}, c.attributes(),
            Exactly(0, FilledArray(c.output_shape(), 0)));
      for (const int output : {0, 1})
        Check(c.op() + "_grad", arrays, c.attributes(),
              Exactly(output, FilledArray(arrays[output].shape, 0)));
    }
  }
}

TEST_P(Conv, DepthwiseFilterGradientHoldsForEveryGroupCount) {
  for (std::int64_t groups = 1; groups <= 40; ++groups) {
    Check("depthwise_conv2d_grad",
          {FilledArray({1, groups, 4, 6}, 1), Draw({groups, 1, 3, 3}),
           FilledArray({1, groups, 2, 3}, 1)},
          {{"strides", 2}, {"paddings", 1}, {"groups", groups}},
          {1, BroadcastTo({{3, 3}, {2, 3, 3, 4, 6, 6, 4, 6, 6}}, {groups, 1, 3, 3}), 0});
  }
}

TEST_P(Conv, TransposedPointwiseGradientHonoursTheStride) {
  Check("conv2d_transpose_grad",
        {Draw({1, 1, 1, 3}), FilledArray({1, 1, 1, 1}, 2), {{1, 1, 1, 5}, {1, 10, 2, 20, 3}}},
        {{"strides", 2}}, {0, {{1, 1, 1, 3}, {2, 4, 6}}, 0});
}

PHI_TEST_ON_ALL_TARGETS(Conv);

}  // namespace
}  // namespace phi::testing
