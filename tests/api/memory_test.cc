// A context's memory levels off, however many shapes it sees.

#include <malloc.h>

#include "tests/support/every_op.h"
#if PHI_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace phi::testing {
namespace {

class Memory : public TargetTest {
 protected:
  struct Use {
    double host;
    double device;
  };

  static Use InUse() {
    const struct mallinfo2 heap = mallinfo2();
    std::size_t free = 0;
    std::size_t total = 0;
#if PHI_WITH_CUDA
    if (device().is_cuda()) cudaMemGetInfo(&free, &total);
#endif
    return {static_cast<double>(heap.uordblks + heap.hblkhd), static_cast<double>(total - free)};
  }

  // Each index has a shape of its own, and sizes do not grow with it.
  void RunShapes(std::int64_t begin, std::int64_t end) {
    constexpr std::int64_t kSide = 48;
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t mixed = index * 7919 % (kSide * kSide * kSide);
      const Dims shape = {1, mixed % kSide + 1, mixed / kSide % kSide + 3,
                          mixed / kSide / kSide + 3};
      const Tensor x = zeros_.AsStrided(shape, {});
      if (index % 4 == 0) Conv2d(context_, x, zeros_.AsStrided({8, shape[1], 3, 1}, {}));
      if (index % 4 == 1) Add(context_, x, zeros_.AsStrided({shape[3]}, {}));
      if (index % 4 == 2) Matmul(context_, x, zeros_.AsStrided({shape[3], 2}, {}));
      if (index % 4 == 3) Relu(context_, x);
    }
  }

  Tensor zeros_;
};

TEST_P(Memory, LevelsOffOverDistinctShapes) {
  if (InUse().host == 0) GTEST_SKIP() << "A sanitizer owns the heap";
  zeros_ = Upload(DType::kFloat32, FilledArray({50, 50, 50}, 0));
  const std::int64_t shapes = device().is_cuda() ? 5000 : 100000;
  RunShapes(0, 2000);
  const Use early = InUse();
  RunShapes(2000, shapes);
  const Use late = InUse();
  std::printf("MB after 2000 shapes and after all: host %.1f and %.1f, device %.1f and %.1f\n",
              early.host / 1e6, late.host / 1e6, early.device / 1e6, late.device / 1e6);
  EXPECT_LT(late.host, early.host * 1.1 + 1e6);
  EXPECT_LT(late.device, early.device + 32e6);
  EXPECT_EQ(context_.cached_plan_count(), context_.options().cache_capacity);
}

PHI_TEST_ON_BOTH_DEVICES(Memory);

}  // namespace
}  // namespace phi::testing
