// Nothing in this program uses the library before the threads do, so every cache is cold.

#include <latch>
#include <thread>

#include "tests/support/every_op.h"

namespace phi::testing {
namespace {

using Results = std::vector<std::vector<std::string>>;

Results RunEveryOp(Device device, const std::shared_ptr<TuningTable>& table) {
  Context context(
      {.threads = 2, .deterministic = true, .cache_capacity = 8, .tuning_table = table});
  std::vector<Signature> problems = SampleProblems(device);
  // Large enough for the context's own threads.
  for (const char* problem :
       {"conv2d input=float32[2,32,24,24] filter=float32[32,32,3,3]",
        "multiply_grad x=float32[300,400] y=float32[400] out_grad=float32[300,400]",
        "matmul x=int8[200,96] y=int8[96,160]"}) {
    for (TensorMeta& input : problems.emplace_back(ParseProblem(problem)).inputs)
      input.device = device;
  }
  Results results;
  for (const Signature& signature : problems) {
    const Plan plan(context, signature);
    results.push_back(
        BitsOf(context, Call(context, signature.op, tools::Operands(context, plan).Inputs(plan),
                             AsArguments(signature.attributes))));
  }
  return results;
}

template <class Body>
void Race(const Body& body) {
  constexpr int kThreads = 8;
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      body(index);
    });
  }
}

class Threads : public TargetTest {};

TEST_P(Threads, RaceOnColdCachesAndGetASingleThreadsResults) {
  const auto table = std::make_shared<TuningTable>();
  std::array<Results, 8> results;
  Race([&](int index) { results[index] = RunEveryOp(device(), table); });
  const Results alone = RunEveryOp(device(), nullptr);
  for (const Results& each : results) EXPECT_TRUE(each == alone);
}

TEST_P(Threads, ShareAPackedPlanAndATuningTable) {
  const Tensor x = Upload(DType::kFloat32, FilledArray({1, 16, 9, 9}, 1));
  const Tensor filter = Upload(DType::kFloat32, FilledArray({16, 16, 2, 2}, 2));
  const Plan plan =
      Plan(context_, SignatureOf("conv2d", {x, filter})).Packed(context_, "filter", filter);
  const auto table = std::make_shared<TuningTable>();
  Race([&](int index) {
    Context context({.threads = 2, .tuning = !device().is_cuda(), .tuning_table = table});
    GlobalRegistry().AddCandidate(
        {"conv2d", device().is_cuda() ? Backend::kGpu : Backend::kCpu, DType::kFloat32},
        {"declining_" + std::to_string(index),
         [](const Problem&, Context&) { return Offer::Decline("it only races"); }});
    Tensor out;
    plan.Run(context, {x, filter}, {&out});
    for (const Tensor& result : {out, Conv2d(context, x, filter)})
      EXPECT_TRUE(Near(testing::Download(context, result), FilledArray({1, 16, 8, 8}, 128)));
  });
}

// Destroying a GPU memory pool meanwhile would deadlock the driver.
TEST_P(Threads, MakeAndDropContextsWhileOthersWait) {
  const Tensor x = Upload(DType::kFloat32, FilledArray({64}, 1));
  Race([&](int /*index*/) {
    for (int round = 0; round < 20; ++round) {
      Context context({.threads = 1});
      EXPECT_TRUE(Near(testing::Download(context, Add(context, x, x)), FilledArray({64}, 2)));
    }
  });
}

PHI_TEST_ON_BOTH_DEVICES(Threads);

}  // namespace
}  // namespace phi::testing
