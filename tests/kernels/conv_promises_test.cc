// What a context's options promise of a convolution.
#include <thread>

#include "tests/support/allocators.h"
#include "tests/support/conv_case.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

class ConvPromises : public TargetTest {
 protected:
  // A problem's tensors, with room for the results of its three passes.
  struct Operands {
    void Run(Context& context) {
      Call(context, c.op(), {input, filter}, c.attributes(), {results.data()});
      Call(context, c.op() + "_grad", {input, filter, grad}, c.attributes(),
           {&results[1], &results[2]});
    }

    ConvCase c;
    Tensor input;
    Tensor filter;
    Tensor grad;
    std::array<Tensor, 3> results;
  };

  // With small integers for data, every order of summing gives the same result.
  Operands Draw(ConvClass kind, DType dtype, bool integers) {
    const ConvCase c = RandomConvCase(random_, kind, 3e6);
    const Layout layout = random_() % 2 == 0 ? Layout::kRowMajor : Layout::kChannelsLast;
    const auto draw = [&](const Dims& shape) {
      return Upload(dtype, RandomArray(random_, integers ? DType::kInt8 : dtype, shape, -2, 2),
                    layout);
    };
    return {c,
            draw(c.input_shape()),
            draw(c.filter_shape()),
            draw(c.output_shape()),
            {draw(c.output_shape()), draw(c.input_shape()), draw(c.filter_shape())}};
  }

  void ExpectRight(const Operands& operands) {
    const Array input = Download(operands.input);
    const Array filter = Download(operands.filter);
    const Array grad = Download(operands.grad);
    const ConvCase& c = operands.c;
    const std::array expected = {c.Forward(input, filter), c.InputGrad(filter, grad),
                                 c.FilterGrad(input, grad)};
    for (int pass = 0; pass < 3; ++pass)
      EXPECT_TRUE(Near(Download(operands.results[pass]), expected[pass],
                       {Epsilon(operands.input.dtype()), 5e-3}))
          << "pass " << pass << " of "
          << ToString(SignatureOf(c.op(), {operands.input, operands.filter}, c.attributes()));
  }

  static constexpr std::array kDTypes = {DType::kFloat32, DType::kBFloat16};
};

TEST_P(ConvPromises, TheWorkspaceLimitIsNeverPassed) {
  for (const ConvClass kind : kAllConvClasses) {
    for (const std::size_t limit : {0, 20000, 1 << 20}) {
      Operands operands = Draw(kind, kDTypes[random_() % 2], true);
      const auto allocator = std::make_shared<WatchedAllocator>();
      ContextOptions options = Options();
      options.allocator = allocator;
      options.workspace_limit = limit;
      options.deterministic = true;
      Context context(options);
      operands.Run(context);
      EXPECT_LE(allocator->peak_bytes, limit);
      ExpectRight(operands);
    }
  }
}

TEST_P(ConvPromises, ARefusedWorkspaceIsAnErrorThatChangesNoOutput) {
  const auto allocator = std::make_shared<WatchedAllocator>();
  allocator->largest_allowed = 0;
  ContextOptions options = Options();
  options.allocator = allocator;
  Context context(options);
  const Tensor input = Upload(DType::kFloat16, FilledArray({2, 64, 9, 9}, 1), Layout::kReversed);
  const Tensor filter = Upload(DType::kFloat16, FilledArray({64, 64, 3, 3}, 1));
  Tensor out = Upload(DType::kFloat16, FilledArray({2, 64, 7, 7}, 5));
  const bool needs_workspace =
      Plan(context, SignatureOf("conv2d", {input, filter}, {}, {&out})).workspace_bytes() > 0;
  if (needs_workspace) {
    EXPECT_TRUE(Refuses<ResourceExhaustedError>([&] { Conv2d(context, input, filter, {}, &out); },
                                                {"refused"}));
    EXPECT_TRUE(Near(Download(out), FilledArray(out.shape(), 5)));
    allocator->largest_allowed = SIZE_MAX;
  }
  Conv2d(context, input, filter, {}, &out);
  EXPECT_TRUE(Near(Download(out), FilledArray(out.shape(), 576)));
}

TEST_P(ConvPromises, DeterministicModeRepeatsBitForBit) {
  ContextOptions options = Options();
  options.deterministic = true;
  Context context(options);
  for (const ConvClass kind : kAllConvClasses) {
    for (const DType dtype : kDTypes) {
      Operands operands = Draw(kind, dtype, false);
      operands.Run(context);
      const std::array first = {Download(operands.results[0]), Download(operands.results[1]),
                                Download(operands.results[2])};
      for (int repeat = 0; repeat < (device().is_cuda() ? 50 : 3); ++repeat) {
        operands.Run(context);
        for (int pass = 0; pass < 3; ++pass)
          ASSERT_TRUE(Near(Download(operands.results[pass]), first[pass]));
      }
    }
  }
}

TEST_P(ConvPromises, Float32KeepsAllItsBitsUnlessTf32IsAllowed) {
  Array identity = FilledArray({64, 64, 1, 1}, 0);
  for (int channel = 0; channel < 64; ++channel) identity.values[channel * 65] = 1;
  const Array input = RandomArray(random_, DType::kFloat32, {4, 64, 16, 16});
  for (const bool allow_tf32 : {false, true}) {
    for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
      ContextOptions options = Options();
      options.allow_tf32 = allow_tf32;
      options.tuning = layout == Layout::kChannelsLast;
      Context context(options);
      const Tensor out = Conv2d(context, Upload(DType::kFloat32, input, layout),
                                Upload(DType::kFloat32, identity, layout));
      EXPECT_TRUE(Near(Download(out), input, {allow_tf32 ? 0x1p-10 : 0}));
    }
  }
}

// Equal terms round the same way each time, so a single running sum would drift by 1e-3.
TEST_P(ConvPromises, ALongFilterGradientKeepsItsPrecision) {
  constexpr std::int64_t kSide = 640;
  constexpr std::int64_t kChannels = 32;
  for (const std::int64_t groups : {32, 2, 1}) {
    const auto filled = [&](const Dims& shape) -> Tensor {
      const Tensor value = Upload(DType::kFloat32, FilledArray({1}, 0.1F));
      Tensor image =
          context_.Allocate({DType::kFloat32, shape, ChannelsLastStrides(shape), device()});
      Cast(context_, value.AsStrided(shape, {0, 0, 0, 0}), DType::kFloat32, &image);
      return image;
    };
    const Tensor filter = filled({kChannels, kChannels / groups, 3, 3});
    Tensor grad;
    Call(context_, "conv2d_grad",
         {filled({1, kChannels, kSide + 2, kSide + 2}), filter,
          filled({1, kChannels, kSide, kSide})},
         {{"groups", groups}}, {nullptr, &grad});
    EXPECT_TRUE(Near(Download(grad), FilledArray(filter.shape(), kSide * kSide * 0.01), {1e-4}))
        << groups << " groups";
  }
}

TEST_P(ConvPromises, StrictUsesNoWinograd) {
  ContextOptions options = Options();
  options.strict = true;
  Context strict(options);
  const Signature signature{"conv2d",
                            {{DType::kFloat32, {1, 32, 34, 34}, {}, device()},
                             {DType::kFloat32, {32, 32, 3, 3}, {}, device()}}};
  EXPECT_EQ(std::ranges::count(AcceptingCandidates(context_, signature), "winograd"), 1);
  EXPECT_EQ(std::ranges::count(AcceptingCandidates(strict, signature), "winograd"), 0);
  EXPECT_EQ(std::ranges::count(AcceptingCandidates(strict, signature), "winograd_1d"), 0);
}

TEST_P(ConvPromises, Tf32IsExactOnSmallIntegers) {
  if (!device().is_cuda()) GTEST_SKIP() << "Only GPUs have TF32";
  ContextOptions options = Options();
  options.allow_tf32 = true;
  options.force_kernel = "igemm_multistage";
  Context context(options);
  for (int trial = 0; trial < 24; ++trial) {
    Operands operands = Draw(trial % 2 == 0 ? ConvClass::kPointwise : ConvClass::kThreeByThree,
                             DType::kFloat32, /*integers=*/true);
    if (std::ranges::max(operands.c.strides) > 2) continue;
    operands.Run(context);
    ExpectRight(operands);
  }
}

// Cutting the bits off, as the instructions do, would shrink every sum.
TEST_P(ConvPromises, Tf32RoundsBothFactorsToTheNearest) {
  if (!device().is_cuda()) GTEST_SKIP() << "Only GPUs have TF32";
  ContextOptions options = Options();
  options.allow_tf32 = true;
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    const auto almost_ones = [&](const Dims& shape) {
      return Upload(DType::kFloat32, FilledArray(shape, 1 - 0x1p-14), layout);
    };
    for (const char* candidate : {"igemm_multistage", "igemm_sm90"}) {
      options.force_kernel = candidate;
      Context context(options);
      const Tensor x = almost_ones({2, 64, 8, 8});
      const Tensor filter = almost_ones({64, 64, 3, 3});
      if (AcceptingCandidates(context, SignatureOf("conv2d", {x, filter})).empty()) continue;
      EXPECT_TRUE(Near(Download(Conv2d(context, x, filter)), FilledArray({2, 64, 6, 6}, 64 * 9)))
          << candidate;
    }
  }
}

TEST_P(ConvPromises, ImagesTooLargeForTheWorkspaceGoInBatches) {
  if (!device().is_cuda()) GTEST_SKIP() << "The CPU's kernels work in blocks of any image";
  ContextOptions options = Options();
  options.workspace_limit = 24 << 20;
  options.force_kernel = "igemm_multistage";
  std::string kernel;
  options.trace = [&](const TraceEvent& event) { kernel = event.kernel; };
  Context tight(options);
  for (const DType dtype : kDTypes) {
    // Items differ, and their elements are small enough for every sum to be exact.
    const auto draw = [&](const Dims& shape, int most) {
      return Upload(dtype, RandomArray(random_, DType::kInt8, shape, -most, most));
    };
    const Tensor x = Multiply(context_, draw({53, 1, 64, 1}, 1), draw({1, 64, 64, 64}, 1));
    const Tensor filter = draw({64, 64, 2, 2}, 1);
    const auto expect_same = [&](const auto& run) {
      const Tensor gap = Subtract(context_, run(tight), run(context_));
      EXPECT_TRUE(kernel.ends_with(",batches")) << kernel;
      EXPECT_TRUE(Near(Download(AbsMax(context_, gap)), {{1}, {0}})) << kernel;
    };
    const Tensor y = Conv2d(context_, x, filter);
    expect_same(
        [&](Context& context) { return Conv2d.Fused(context, x, filter, {.residual = y}); });
    const Tensor grad = Clip(context_, y, -1, 1);
    for (const bool of_filter : {false, true}) {
      expect_same([&](Context& context) {
        Tensor result;
        Conv2d.Grad(context, x, filter, grad, {}, of_filter ? nullptr : &result,
                    of_filter ? &result : nullptr);
        return result;
      });
    }
  }
}

TEST_P(ConvPromises, TuningKeepsTheResultRight) {
  ContextOptions options = Options();
  options.tuning = true;
  Context context(options);
  for (const ConvClass kind : kAllConvClasses) {
    Operands operands = Draw(kind, kDTypes[random_() % 2], true);
    operands.Run(context);
    ExpectRight(operands);
  }
}

TEST_P(ConvPromises, ThreadsRaceOnColdCaches) {
  std::vector<Operands> problems;
  problems.reserve(kAllConvClasses.size());
  for (const ConvClass kind : kAllConvClasses)
    problems.push_back(Draw(kind, kDTypes[random_() % 2], true));
  {
    std::vector<std::jthread> threads;
    threads.reserve(problems.size());
    for (Operands& operands : problems) {
      threads.emplace_back([&operands, options = Options()] {
        Context context(options);
        for (int repeat = 0; repeat < 3; ++repeat) operands.Run(context);
        if (operands.input.device().is_cuda()) context.Synchronize();
      });
    }
  }
  for (const Operands& operands : problems) ExpectRight(operands);
}

TEST_P(ConvPromises, NhwcIsNchwWithOtherStrides) {
  const Tensor input =
      Upload(DType::kFloat32, RandomArray(random_, DType::kInt8, {2, 5, 6, 4}, -3, 3));
  const Tensor filter =
      Upload(DType::kFloat32, RandomArray(random_, DType::kInt8, {4, 4, 3, 2}, -3, 3));
  const auto as_nchw = [](const Tensor& tensor) {
    const auto turn = [](const Dims& dims) { return Dims{dims[0], dims[3], dims[1], dims[2]}; };
    return tensor.AsStrided(turn(tensor.shape()), turn(tensor.strides()));
  };
  for (const ConvFunction& conv : {Conv2d, Conv2dTranspose}) {
    ConvOptions nchw{.strides = {2, 1}, .padding_algorithm = "same"};
    ConvOptions nhwc = nchw;
    nhwc.data_format = "nhwc";
    const Tensor out = conv(context_, input, filter, nhwc);
    const Tensor expected = conv(context_, as_nchw(input), filter, nchw);
    EXPECT_EQ(as_nchw(out).strides(), expected.strides());
    EXPECT_TRUE(Near(Download(as_nchw(out)), Download(expected)));
    std::array<Tensor, 4> grads;
    conv.Grad(context_, input, filter, out, nhwc, grads.data(), &grads[1]);
    conv.Grad(context_, as_nchw(input), filter, expected, nchw, &grads[2], &grads[3]);
    EXPECT_TRUE(Near(Download(as_nchw(grads[0])), Download(grads[2])));
    EXPECT_TRUE(Near(Download(grads[1]), Download(grads[3])));
    const Tensor doubled = conv.Fused(context_, input, filter, {.residual = out}, nhwc);
    EXPECT_TRUE(Near(Download(doubled), Download(Add(context_, out, out))));
  }
}

PHI_TEST_ON_ALL_TARGETS(ConvPromises);

}  // namespace
}  // namespace phi::testing
