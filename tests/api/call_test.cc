#include <thread>

#include "tests/support/allocators.h"
#include "tests/support/buffer.h"

namespace phi::testing {
namespace {

class Calls : public ::testing::Test {
 protected:
  Tensor Filled(const Dims& shape, Value value, DType dtype = DType::kFloat32) {
    return Upload(context_, {}, dtype, FilledArray(shape, value));
  }
  ::testing::AssertionResult AllAre(const Tensor& tensor, Value value) {
    return Near(Download(context_, tensor), FilledArray(tensor.shape(), value));
  }

  Context context_;
  Tensor x_ = Filled({2, 3}, 2);
};

TEST_F(Calls, BadArgumentsNameTheirCauseAndLeaveTheOutputAlone) {
  Tensor out = Filled({2, 3}, 7);
  const Tensor on_gpu(x_.data(), {DType::kFloat32, {2, 3}, {}, Device::Cuda()});
  const Tensor bools = Filled({2, 3}, 1, DType::kBool);
  EXPECT_TRUE(Refuses([&] { Add(context_, x_, Filled({2}, 1), &out); },
                      {"[2,3]", "[2]", "add device=cpu x=float32[2,3] y=float32[2]"}));
  EXPECT_TRUE(Refuses([&] { Add(context_, x_, Filled({3}, 1, DType::kInt32), &out); },
                      {"float32", "int32"}));
  EXPECT_TRUE(
      Refuses([&] { Add(context_, x_, on_gpu, &out); }, {"'y' is on cuda:0", "'x' is on cpu"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Add(context_, x_, Filled({4, 2, 3}, 1), &out);
      },
      {"'out' must be float32[4,2,3]"}));
  EXPECT_TRUE(Refuses([&] { Equal(context_, x_, x_, &out); }, {"'out' must be bool[2,3]"}));
  EXPECT_TRUE(Refuses([&] { Add(context_, x_, Tensor(), &out); }, {"'y' is missing"}));
  EXPECT_TRUE(Refuses([&] { Add(context_, 1, 2, &out); }, {"must be a tensor"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "add", {x_, x_}, {{"axis", "one"}}, {&out});
      },
      {"'axis' must be an integer"}));
  EXPECT_TRUE(Refuses<NotFoundError>([&] { Call(context_, "rellu", {x_}, {}, {&out}); },
                                     {"did you mean 'relu'"}));
  EXPECT_TRUE(Refuses<NotFoundError>([&] { Relu(context_, bools); },
                                     {"no kernel for (relu, CPU, bool)", "float32"}));
  Tensor folded = out.AsStrided({2, 3}, {0, 1});
  EXPECT_TRUE(Refuses([&] { Relu(context_, x_, &folded); }, {"overlaps itself"}));
  EXPECT_TRUE(AllAre(out, 7));
}

TEST_F(Calls, AWorkspaceMayTouchAnOperandButNotOverlapIt) {
  const Tensor filter = Filled({4, 4, 3}, 1);
  const Tensor image = Filled({1, 4, 64}, 1);
  const Plan plan(context_, SignatureOf("conv1d", {image, filter}));
  const auto size = static_cast<std::ptrdiff_t>(plan.workspace_bytes());
  ASSERT_GT(size, 0);
  std::vector<float> arena(image.numel() + size);
  Tensor out(arena.data(), plan.outputs()[0]);
  const auto from = [&](std::int64_t offset) {
    return std::as_writable_bytes(std::span(arena)).subspan(offset);
  };
  const std::int64_t end = ByteRangeOf(out.meta()).end;
  plan.Run(context_, {image, filter}, {&out}, from(end));
  EXPECT_TRUE(Refuses(
      [&] {
        plan.Run(context_, {image, filter}, {&out}, from(end - 1));
      },
      {"workspace overlaps 'out'"}));
  Tensor fresh;
  EXPECT_TRUE(Refuses(
      [&] {
        plan.Run(context_, {Tensor(arena.data(), image.meta()), filter}, {&fresh}, from(0));
      },
      {"workspace overlaps 'input'"}));
  EXPECT_TRUE(AllAre(out, 12));
}

TEST_F(Calls, OneNewTensorCannotTakeTwoOutputs) {
  Tensor out;
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "add_grad", {x_, x_, x_}, {}, {&out, &out});
      },
      {"'y_grad' is the same tensor"}));
  EXPECT_FALSE(out.defined());
}

TEST_F(Calls, AStoredInputKeepsATemporary) {
  std::vector<Input> inputs;
  for (const double value : {3, 4, 5}) inputs.emplace_back(Filled({2, 3}, value));
  inputs.pop_back();
  EXPECT_TRUE(AllAre(Call(context_, "add", inputs)[0], 7));
}

TEST_F(Calls, AScalarPastInt64IsRefused) {
  EXPECT_TRUE(Refuses([&] { Add(context_, x_, ~std::uint64_t{0}); }, {"does not fit in int64"}));
  EXPECT_TRUE(AllAre(Add(context_, x_, std::uint64_t{3}), 5));
}

TEST_F(Calls, AConvolutionMayNotWriteOverItsInput) {
  Tensor image = Filled({1, 1, 4}, 1);
  EXPECT_TRUE(Refuses(
      [&] {
        Conv1d(context_, image, Filled({1, 1, 1}, 2), {}, &image);
      },
      {"overlaps input 'input'"}));
}

TEST_F(Calls, TypedFunctionsPassTheirArguments) {
  EXPECT_TRUE(AllAre(Scale(context_, x_, 3, 1), 7));
  EXPECT_TRUE(AllAre(Clip(context_, x_, -1, 0.5), 0.5));
  EXPECT_TRUE(AllAre(LeakyRelu(context_, Filled({2}, -8), 0.25), -2));
  EXPECT_TRUE(AllAre(Where(context_, LessThan(context_, x_, 1), x_, 9), 9));
  EXPECT_TRUE(AllAre(Pow(context_, x_, Filled({2}, 3), 0), 8));
  EXPECT_FALSE(
      Near(Download(context_, Gelu(context_, x_)), Download(context_, Gelu(context_, x_, true))));
  const ConvFusion fusion{
      .bias = Filled({2}, -10), .activation = Activation::kLeakyRelu, .negative_slope = 0.5};
  EXPECT_TRUE(AllAre(DepthwiseConv2d.Fused(context_, Filled({1, 2, 3, 3}, 1),
                                           Filled({2, 1, 2, 2}, 1), fusion, {.groups = 2}),
                     -3));
  EXPECT_EQ(Conv1dTranspose(context_, Filled({1, 1, 3}, 1), Filled({1, 1, 2}, 1),
                            {.strides = {2}, .output_size = {7}})
                .shape(),
            (Dims{1, 1, 7}));
}

TEST_F(Calls, TheCacheIsBoundedAndNeverHoldsData) {
  Context context({.cache_capacity = 8});
  for (std::int64_t size = 1; size <= 100; ++size)
    ASSERT_TRUE(AllAre(Add(context, Filled({size}, 1), size), 1 + size));
  EXPECT_EQ(context.cached_plan_count(), 8);
  const Tensor image = Filled({1, 16, 5, 5}, 1);
  Tensor filter = Filled({16, 16, 1, 1}, 1);
  EXPECT_TRUE(AllAre(Conv2d(context, image, filter), 16));
  Add(context, filter, filter, &filter);
  EXPECT_TRUE(AllAre(Conv2d(context, image, filter), 32));
  Context uncached({.cache_capacity = 0});
  EXPECT_TRUE(AllAre(Add(uncached, x_, x_), 4));
  EXPECT_EQ(uncached.cached_plan_count(), 0);
}

TEST_F(Calls, TheCacheTellsAttributesApart) {
  for (const double scale : {2.0, 2.5, -0.5})
    EXPECT_TRUE(AllAre(Scale(context_, x_, scale, 0), 2 * scale));
}

TEST_F(Calls, UseTheCallersAllocatorAndThreads) {
  const auto allocator = std::make_shared<WatchedAllocator>();
  int tasks = 0;
  {
    Context context({.allocator = allocator,
                     .threads = 4,
                     .parallel_for = [&](int count, const std::function<void(int)>& task) {
                       for (tasks += count; count > 0;) task(--count);
                     }});
    EXPECT_TRUE(AllAre(Relu(context, Filled({1 << 20}, 3)), 3));
  }
  EXPECT_EQ(tasks, 4);
  EXPECT_EQ(allocator->peak_bytes, 4 << 20);
  EXPECT_EQ(allocator->live_bytes, 0);
}

TEST_F(Calls, APlanOutlivesItsContextAndServesManyThreads) {
  const Tensor image = Filled({2, 8, 6, 6}, 1);
  const Tensor filter = Filled({8, 8, 2, 2}, 2);
  const Plan plan = [&] {
    Context maker;
    return Plan(maker, SignatureOf("conv2d", {image, filter}))
        .Tuned(maker)
        .Packed(maker, "filter", filter);
  }();
  std::array<Tensor, 4> outputs;
  {
    std::vector<std::jthread> threads;
    threads.reserve(outputs.size());
    for (Tensor& out : outputs) {
      threads.emplace_back([&] {
        Context context;
        plan.Run(context, {image, filter}, {&out});
      });
    }
  }
  for (const Tensor& out : outputs)
    EXPECT_TRUE(out.shape() == plan.outputs()[0].shape && AllAre(out, 64));
}

TEST_F(Calls, APlanRefusesOtherOperands) {
  const Tensor wide = Filled({3}, 1, DType::kFloat64);
  const Plan plan(context_, SignatureOf("add", {x_, wide}));
  Tensor out;
  std::array<std::byte, 8> workspace{};
  EXPECT_TRUE(Refuses(
      [&] {
        plan.Run(context_, {x_, x_}, {&out});
      },
      {"'y' was planned as float64[3]"}));
  EXPECT_TRUE(Refuses(
      [&] {
        plan.Run(context_, {x_, wide}, {&out}, workspace);
      },
      {"the workspace has 8 bytes"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Plan(context_, {"relu", {{DType::kFloat32, {-1}}}}).kernel();
      },
      {"needs every size"}));
  EXPECT_FALSE(out.defined());
}

TEST(ProblemString, ReadsBackAsItWasPrinted) {
  for (const char* problem :
       {"add device=cuda:1 x=bfloat16[2,3]:[1,2] y=scalar:int64 axis=-1",
        "scale device=cpu x=complex64[] bias=(1.0,-2.5) bias_after_scale=false scale=0.1",
        "conv2d_grad device=cpu input=float32[1,2,3,3] filter=float32[4,2,1,1] "
        "out_grad=float32[1,4,2,2] data_format=NCHW strides=[2,2] input_grad=none"}) {
    EXPECT_EQ(ToString(ParseProblem(problem)), problem);
  }
  for (const char* bad :
       {"", "add x", "add x=float32", "add x=float33[2]", "add x=float32[2,y]", "add device=tpu"})
    EXPECT_THROW(ParseProblem(bad), InvalidArgumentError) << bad;
}

TEST(ProblemStrings, TakeWhatPeopleType) {
  const auto read = [](const char* problem) { return ToString(ParseProblem(problem)); };
  EXPECT_EQ(read("conv2d device=CPU input=float32[1, 3, 8, 8] filter = Float32(4, 3, 3, 3) "
                 "strides=(2,2) paddings=( 1, ) data_format='NCHW'"),
            read("conv2d input=float32[1,3,8,8] filter=float32[4,3,3,3] strides=[2,2] paddings=[1] "
                 "data_format=NCHW"));
  EXPECT_EQ(read("matmul x=float32[2,2] y=None transpose_x=True transpose_y=FALSE"),
            "matmul device=cpu x=float32[2,2] transpose_x=true transpose_y=false");
  EXPECT_EQ(ParseProblem("scale scale=(1, 2)").attributes.at("scale").number().imag(), 2);
  EXPECT_TRUE(Refuses([&] { read("conv2d strides=1 strides=2"); }, {"'strides' is given twice"}));
  EXPECT_TRUE(Refuses([&] { read("abs x=int8[1] x=int8[2]"); }, {"'x' is given twice"}));
  EXPECT_TRUE(Refuses([&] { read("abs x=int8[1 2]"); }, {"not a bracketed list"}));
}

TEST(Tensors, RefuseImpossibleDescriptions) {
  std::array<float, 2> data{};
  const auto view = [](void* pointer, const TensorMeta& meta) { return Tensor(pointer, meta); };
  EXPECT_TRUE(Refuses([&] { view(nullptr, {DType::kFloat32, {1}}); }, {"null"}));
  EXPECT_TRUE(Refuses([&] { view(data.data(), {DType::kFloat32, {-2}}); }, {"negative"}));
  EXPECT_TRUE(Refuses(
      [&] {
        view(data.data(), {DType::kFloat32, {1, 2}, {1}});
      },
      {"needs 2 strides"}));
  EXPECT_TRUE(Refuses(
      [] {
        Context().Allocate({DType::kFloat32, {INT64_MAX, 2}});
      },
      {"overflows"}));
  EXPECT_TRUE(Refuses([] { Context({.threads = -1}).stream(); }, {"threads must be"}));
}

}  // namespace
}  // namespace phi::testing
