#include <thread>

#include "tests/support/allocators.h"
#include "tests/support/target.h"

namespace phi::testing {
namespace {

class Packing : public TargetTest {
 protected:
  Tensor Draw(const Dims& shape, DType dtype) {
    return Upload(dtype, RandomArray(random_, dtype, shape), Layout::kChannelsLast);
  }
  // Packing may make another kernel the fastest, which sums in another order. The GPU's is pinned.
  ::testing::AssertionResult AreSame(const Tensor& a, const Tensor& b) {
    if (device().is_cuda()) return Near(Download(a), Download(b));
    return Near(Download(a), Download(b), {Epsilon(a.dtype()), 5e-4});
  }

  DType dtype_ = device().is_cuda() ? DType::kBFloat16 : DType::kFloat32;
  ContextOptions options_ = Options();
};

TEST_P(Packing, ServesEveryImageSizeFromAFewCopies) {
  const Tensor filter = Draw({96, 96, 3, 3}, dtype_);
  const std::int64_t bytes = ByteRangeOf(filter.meta()).size();
  options_.force_kernel = device().is_cuda() ? "igemm_small_filter" : "";
  Context context(options_);
  const PackedWeights packed(context, filter);
  for (std::int64_t side = 8; side < 48; ++side) {
    const Tensor x = Draw({1, 96, side, side}, dtype_);
    ASSERT_TRUE(AreSame(Conv2d(context, x, packed), Conv2d(context, x, filter))) << side;
  }
  EXPECT_GT(packed.bytes(), bytes);
  // Winograd's two forms take 1.8 and 4 times the filter's bytes.
  EXPECT_LE(packed.bytes(), 12 * bytes);
}

// A kernel that names its layout is handed the copy that another made under that name.
TEST_P(Packing, GivesEachCallTheCopyThatItWouldHaveMade) {
  const auto expect_own_copy = [&](const char* kernel, const std::string& op, const Tensor& x,
                                   const PackedWeights& shared, List<Attribute> attributes) {
    options_.threads = static_cast<int>(Between(random_, 1, 3));
    options_.force_kernel = "";
    Context any(options_);
    if (std::ranges::count(AcceptingCandidates(any, SignatureOf(op, {x, shared}, attributes)),
                           kernel) == 0)
      return;
    options_.force_kernel = kernel;
    Context context(options_);
    const PackedWeights own(context, shared.AsStrided(shared.shape(), shared.strides()));
    EXPECT_TRUE(Near(Download(Call(context, op, {x, shared}, attributes)[0]),
                     Download(Call(context, op, {x, own}, attributes)[0])))
        << kernel << " " << ToString(SignatureOf(op, {x, shared}, attributes));
  };
  for (int trial = 0; trial < Scaled(20) && !device().is_cuda(); ++trial) {
    const std::int64_t channels = 2 * Between(random_, 4, 40);
    const Dims taps = OneOf<Dims>({{3, 3}, {3, 3}, {1, 7}, {5, 5}, {1, 1}});
    const PackedWeights filter(context_, Draw({channels, channels, taps[0], taps[1]}, dtype_));
    for (int call = 0; call < 8; ++call) {
      const bool is_transposed = Flip();
      const std::int64_t groups = OneOf({1, 1, 2});
      const Dims shape = {1, channels * (is_transposed ? 1 : groups), Between(random_, 9, 14),
                          Between(random_, 13, 20)};
      for (const char* kernel : {"direct", "winograd", "winograd_1d"})
        expect_own_copy(kernel, is_transposed ? "conv2d_transpose" : "conv2d", Draw(shape, dtype_),
                        filter, {{"groups", groups}, {"dilations", OneOf({1, 1, 2})}});
    }
    const DType dtype = OneOf({dtype_, DType::kBFloat16, DType::kInt8});
    const std::int64_t side = Between(random_, 20, 450);
    const auto draw = [&](std::int64_t rows) {
      return Upload(dtype, RandomArray(random_, dtype, {rows, side}, -5, 5));
    };
    const PackedWeights matrix(context_, draw(side));
    for (int call = 0; call < 4; ++call) {
      for (const char* kernel : {"gemm", "gemm_bf16", "int8_vnni", "int8_sdot", "int8_madd"})
        expect_own_copy(kernel, "matmul", draw(Between(random_, 1, 20)), matrix,
                        {{"transpose_y", Flip()}});
    }
  }
}

TEST_P(Packing, OutlivesTheOriginalAndTheContext) {
  const auto allocator = std::make_shared<WatchedAllocator>();
  const Tensor x = Draw({2, 32, 12, 12}, dtype_);
  Tensor filter = Draw({32, 32, 3, 3}, dtype_);
  const Tensor expected = Conv2d(context_, x, filter);
  std::optional<PackedWeights> packed;
  {
    Context maker({.allocator = allocator});
    packed.emplace(maker, filter);
  }
  Scale(context_, filter, 0, 0, &filter);
  filter = {};
  EXPECT_TRUE(AreSame(Conv2d(context_, x, *packed), expected));
  EXPECT_GT(allocator->live_bytes, 0);
  packed.reset();
  context_.Synchronize();
  EXPECT_EQ(allocator->live_bytes, 0);
}

TEST_P(Packing, KeepsTheCastOfWeightsInAnotherDType) {
  options_.mixed_precision = {PrecisionLevel::kO1, DType::kFloat16};
  options_.force_kernel = device().is_cuda() ? "igemm_small_filter" : "direct";
  Context context(options_);
  const Tensor x = Draw({1, 64, 9, 9}, DType::kFloat16);
  const Tensor filter = Draw({64, 64, 3, 3}, DType::kFloat32);
  const Plan plain(context, SignatureOf("conv2d", {x, filter}));
  const std::size_t cast_bytes = filter.numel() * SizeOf(DType::kFloat16);
  for (const Tensor& weights : {filter, Tensor(PackedWeights(context, filter))}) {
    const Plan packed = plain.Packed(context, "filter", weights);
    EXPECT_LE(packed.workspace_bytes() + cast_bytes, plain.workspace_bytes());
    Tensor out;
    packed.Run(context, {x, weights}, {&out});
    EXPECT_TRUE(AreSame(out, Conv2d(context, x, filter)));
  }
}

TEST_P(Packing, ServesProductsAndGradients) {
  for (const DType dtype : {dtype_, DType::kInt8}) {
    const Tensor x = Upload(dtype, RandomArray(random_, dtype, {33, 70}, -5, 5));
    const Tensor y = Upload(dtype, RandomArray(random_, dtype, {70, 50}, -5, 5));
    EXPECT_TRUE(AreSame(Matmul(context_, x, PackedWeights(context_, y)), Matmul(context_, x, y)));
  }
  const Tensor x = Draw({1, 16, 9, 9}, dtype_);
  const Tensor filter = Draw({16, 16, 3, 3}, dtype_);
  const PackedWeights packed(context_, filter);
  const Tensor out = Conv2d(context_, x, packed);
  std::array<Tensor, 2> grads;
  Conv2d.Grad(context_, x, packed, out, {}, grads.data(), nullptr);
  Conv2d.Grad(context_, x, filter, out, {}, &grads[1], nullptr);
  EXPECT_TRUE(AreSame(grads[0], grads[1]));
}

TEST_P(Packing, IsSharedBetweenThreads) {
  const Tensor x = Draw({1, 32, 20, 20}, dtype_);
  const Tensor filter = Draw({32, 32, 3, 3}, dtype_);
  const PackedWeights packed(context_, filter);
  options_.force_kernel = device().is_cuda() ? "igemm_small_filter" : "";
  std::array<Tensor, 4> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensor& result : results) {
      threads.emplace_back([&] {
        Context context(options_);
        result = Conv2d(context, x, packed);
      });
    }
  }
  Context alone(options_);
  for (const Tensor& result : results) EXPECT_TRUE(AreSame(result, Conv2d(alone, x, filter)));
}

TEST_P(Packing, RefusesWritesAndAPlanOfOtherWeights) {
  const Tensor x = Draw({1, 8, 5, 5}, dtype_);
  const Tensor filter = Draw({8, 8, 3, 3}, dtype_);
  PackedWeights packed(context_, filter);
  EXPECT_TRUE(Refuses([&] { Relu(context_, filter, &packed); }, {"read-only"}));
  const Plan plan =
      Plan(context_, SignatureOf("conv2d", {x, filter})).Packed(context_, "filter", packed);
  Tensor out;
  EXPECT_TRUE(Refuses(
      [&] {
        plan.Run(context_, {x, PackedWeights(context_, filter)}, {&out});
      },
      {"other weights"}));
  EXPECT_TRUE(Refuses([&] { PackedWeights(context_, Tensor()); }, {"undefined"}));
}

PHI_TEST_ON_BOTH_DEVICES(Packing);

}  // namespace
}  // namespace phi::testing
