#include "tests/support/allocators.h"
#include "tests/support/every_op.h"

namespace phi::testing {
namespace {

class FailingAllocator : public TargetTest {
 protected:
  using Scenario = std::function<std::vector<Tensor>(Context&)>;

  // Refuses the scenario's first allocation, then in a new context its second, and so on.
  void ExpectRecovery(ContextOptions options, const Scenario& scenario) {
    Context plain(options);
    const std::vector<std::string> expected = BitsOf(context_, scenario(plain));
    for (std::size_t turn = 0;; ++turn) {
      const auto allocator = std::make_shared<WatchedAllocator>();
      allocator->refused_request = turn;
      options.allocator = allocator;
      {
        Context context(options);
        try {
          EXPECT_TRUE(BitsOf(context_, scenario(context)) == expected) << "turn " << turn;
        } catch (const ResourceExhaustedError&) {
          EXPECT_GT(allocator->requests, turn);
        }
        if (allocator->requests <= turn) {
          EXPECT_GT(turn, 0);
          return;
        }
        EXPECT_TRUE(BitsOf(context_, scenario(context)) == expected) << "after turn " << turn;
      }
      EXPECT_EQ(allocator->live_bytes, 0) << "turn " << turn;
    }
  }
};

TEST_P(FailingAllocator, InEveryOp) {
  for (const Signature& signature : SampleProblems(device())) {
    SCOPED_TRACE(ToString(signature));
    const Plan plan(context_, signature);
    const tools::Operands operands(context_, plan);
    ExpectRecovery({.threads = 2, .deterministic = true}, [&](Context& context) {
      return Call(context, signature.op, operands.Inputs(plan), AsArguments(signature.attributes));
    });
  }
}

TEST_P(FailingAllocator, InEveryOpWithNoWorkspace) {
  for (const Signature& signature : SampleProblems(device())) {
    SCOPED_TRACE(ToString(signature));
    const Plan plan(context_, signature);
    const tools::Operands operands(context_, plan);
    ExpectRecovery({.threads = 2, .deterministic = true, .workspace_limit = 0},
                   [&](Context& context) {
                     EXPECT_EQ(Plan(context, signature).workspace_bytes(), 0);
                     return Call(context, signature.op, operands.Inputs(plan),
                                 AsArguments(signature.attributes));
                   });
  }
}

TEST_P(FailingAllocator, InCastsThatPassTheWorkspaceLimit) {
  const Tensor x = Upload(DType::kFloat32, RandomArray(random_, DType::kFloat32, {5, 7}));
  const Tensor y = Upload(DType::kFloat64, RandomArray(random_, DType::kFloat64, {7}));
  ExpectRecovery({.workspace_limit = 0}, [&](Context& context) {
    return Call(context, "multiply_grad", {x, y, x});
  });
}

TEST_P(FailingAllocator, InTuningAndPacking) {
  // Every kernel gives the same bits for integers.
  const Tensor x = Upload(DType::kInt8, RandomArray(random_, DType::kInt8, {1, 24, 9, 9}, -9, 9));
  const Tensor filter =
      Upload(DType::kInt8, RandomArray(random_, DType::kInt8, {16, 24, 3, 3}, -9, 9));
  ExpectRecovery({.threads = 2, .tuning = true}, [&](Context& context) {
    Tensor out;
    Plan(context, SignatureOf("conv2d", {x, filter}))
        .Tuned(context)
        .Packed(context, "filter", filter)
        .Run(context, {x, filter}, {&out});
    return std::vector{out, Conv2d(context, x, filter)};
  });
}

PHI_TEST_ON_BOTH_DEVICES(FailingAllocator);

}  // namespace
}  // namespace phi::testing
