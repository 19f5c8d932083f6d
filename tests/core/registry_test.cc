#include <thread>

#include "tests/support/buffer.h"

namespace phi::testing {
namespace {

// Writes one number, after a pause that lets tuning tell kernels apart.
class WriteKernel final : public Kernel {
 public:
  WriteKernel(float value, int milliseconds) : value_(value), pause_(milliseconds) {}

  void Run(const KernelArgs& args) const override {
    std::this_thread::sleep_for(pause_);
    *static_cast<float*>(args.outputs[0]) = value_;
  }

 private:
  float value_;
  std::chrono::milliseconds pause_;
};

class Registration : public ::testing::Test {
 protected:
  Registration() {
    GlobalRegistry().AddOp({.name = op_,
                            .inputs = {{"x"}},
                            .outputs = {{"out"}},
                            .infer_meta = [](List<TensorMeta>, const AttributeMap&) {
                              return std::vector<TensorMeta>(1);
                            }});
  }

  void Add(const std::string& name, int priority, const Offer& offer) {
    GlobalRegistry().AddCandidate(
        {op_, Backend::kCpu, DType::kFloat32},
        {name, [=](const Problem&, Context&) { return offer; }, priority});
  }
  static Offer Writing(float value, int milliseconds = 0) {
    return Offer::Accept(std::make_shared<WriteKernel>(value, milliseconds));
  }
  float Result(Context& context) { return *Call(context, op_, {x_})[0].data<float>(); }

  std::string op_ = ::testing::UnitTest::GetInstance()->current_test_info()->name();
  Context context_;
  Tensor x_ = Upload(context_, {}, DType::kFloat32, FilledArray({}, 0));
};

TEST_F(Registration, TheFirstCandidateToAcceptIsChosen) {
  Add("general", 0, Writing(1));
  Add("picky", 9, Offer::Decline("too small"));
  EXPECT_EQ(Result(context_), 1);
  Add("newer", 5, Writing(2));
  EXPECT_EQ(Result(context_), 2) << "the cached plan is stale";
  std::vector<std::string> verdicts;
  for (const Verdict& verdict : Explain(context_, SignatureOf(op_, {x_})))
    verdicts.push_back(verdict.candidate + ": " + verdict.reason);
  EXPECT_EQ(verdicts, (std::vector<std::string>{"picky: too small", "newer: the first to accept",
                                                "general: comes after 'newer'"}));
}

TEST_F(Registration, TheLeastEstimateOfTheHighestPriorityIsChosen) {
  const auto taking = [](float value, double seconds) {
    return Offer::Accept(Writing(value).kernels.front(), {seconds});
  };
  Add("slow", 5, taking(1, 3e-6));
  Add("fast", 5, taking(2, 2e-6));
  Add("unsure", 5, Writing(3));
  Add("lowly", 4, taking(4, 1e-6));
  EXPECT_EQ(Result(context_), 2);
  Add("plugged_in", 1000, Writing(5));
  EXPECT_EQ(Result(context_), 5);
}

TEST_F(Registration, ACandidateCanBeForced) {
  Add("general", 0, Writing(1));
  Add("special", 5, Writing(2));
  Add("picky", 9, Offer::Decline("too small"));
  Context general({.force_kernel = "general"});
  Context picky({.force_kernel = "picky"});
  EXPECT_EQ(Result(general), 1);
  EXPECT_TRUE(Refuses<NotFoundError>([&] { Result(picky); }, {"picky (too small)"}));
}

TEST_F(Registration, TuningPassesOverASlowCandidate) {
  Add("slow", 5, Writing(2, 300));
  Add("quick", 0, Writing(1));
  Context tuning({.tuning = true});
  EXPECT_EQ(Result(tuning), 1);
}

TEST(RunTasks, RunsEachTaskOnce) {
  Context context({.threads = 5});
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 23);
    context.RunTasks(round % 23, [&](int task) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector(runs.size(), 1));
  }
}

TEST(RunTasks, PassesATasksErrorToItsCaller) {
  Context context({.threads = 4});
  for (int round = 0; round < 2; ++round)
    EXPECT_TRUE(Refuses(
        [&] { context.RunTasks(64, [](int) { throw InvalidArgumentError("from a task"); }); },
        {"from a task"}));
}

TEST_F(Registration, ADuplicateIsAnError) {
  Add("general", 0, Writing(1));
  EXPECT_TRUE(Refuses<AlreadyExistsError>([&] { Add("general", 1, Writing(2)); }, {"general"}));
  EXPECT_TRUE(Refuses<AlreadyExistsError>(
      [&] { GlobalRegistry().AddOp(GlobalRegistry().FindOp("elementwise_add")); },
      {"add' is already"}));
}

TEST_F(Registration, ANullKernelIsAnError) {
  Add("hollow", 0, Offer::Accept(nullptr));
  EXPECT_TRUE(Refuses([&] { Result(context_); }, {"'hollow' offered a null kernel"}));
}

TEST_F(Registration, ADefinitionMustFitAProblemString) {
  OpDef op = GlobalRegistry().FindOp(op_);
  op.name += "_with_attribute";
  const auto add = [&](const AttributeDef& attribute) {
    op.attributes = {attribute};
    GlobalRegistry().AddOp(op);
  };
  EXPECT_TRUE(Refuses(
      [&] {
        add({"k", AttributeType::kList, "a"});
      },
      {"default", "'k' must be an integer"}));
  EXPECT_TRUE(Refuses([&] { add({"k", AttributeType::kName, "a b"}); }, {"one word"}));
  for (const char* name : {"x", "out", "device", "a=b", "a b", ""})
    EXPECT_TRUE(Refuses([&] { add({name, AttributeType::kInteger, 0}); }, {"name"})) << name;
  add({"k", AttributeType::kList, 2});
  EXPECT_EQ(GlobalRegistry().FindOp(op.name).attributes[0].default_value.list(), Dims{2});
}

TEST_F(Registration, AGpuCallNeverFallsBackToTheCpu) {
  Add("general", 0, Writing(1));
  const Tensor on_gpu(x_.data(), {DType::kFloat32, {}, {}, Device::Cuda()});
  EXPECT_TRUE(Refuses<NotFoundError>([&] { Call(context_, op_, {on_gpu}); },
                                     {"no kernel", "CPU", "float32"}));
}

}  // namespace
}  // namespace phi::testing
