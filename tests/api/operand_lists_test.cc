// Lists of inputs and outputs, and attributes that are long or hold reals.
#include "phi/capi/phi_c.h"
#include "tests/support/buffer.h"
#include "tests/support/list_ops.h"

namespace phi::testing {
namespace {

class OperandLists : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { AddListOps(GlobalRegistry()); }

  Tensor Vector(const std::vector<Value>& values, DType dtype = DType::kFloat32,
                Layout layout = Layout::kRowMajor) {
    return Upload(context_, {}, dtype, {{std::ssize(values)}, values}, layout);
  }
  ::testing::AssertionResult Holds(const Tensor& tensor, const std::vector<Value>& values) {
    return Near(Download(context_, tensor), {{std::ssize(values)}, values});
  }

  Context context_;
};

TEST_F(OperandLists, TakeHundredsOfTensorsAndNumbers) {
  constexpr int kCount = 300;
  std::vector<Input> inputs;
  std::vector<double> weights;
  std::vector<Value> joined;
  for (int i = 0; i < kCount; ++i) {
    inputs.emplace_back(Vector({Real(i), 1}, DType::kFloat32, kAllLayouts[i % kAllLayouts.size()]));
    weights.push_back(i / 2.0);
    joined.insert(joined.end(), {i * weights.back(), weights.back()});
  }
  const Tensor whole = Call(context_, "join", inputs, {{"weights", weights}})[0];
  EXPECT_TRUE(Holds(whole, joined));
  const std::vector<Tensor> pieces =
      Call(context_, "cut", {whole}, {{"sections", std::vector<std::int64_t>(kCount, 2)}});
  ASSERT_EQ(pieces.size(), kCount);
  EXPECT_TRUE(Holds(pieces.back(), {joined.end() - 2, joined.end()}));
}

TEST_F(OperandLists, AreToldApartByThePlanCache) {
  const Tensor x = Vector({1});
  EXPECT_TRUE(Holds(Call(context_, "join", {x, x}, {{"weights", {2.0, 3.0}}})[0], {2, 3}));
  EXPECT_TRUE(Holds(Call(context_, "join", {x, x}, {{"weights", {2.0, 4.0}}})[0], {2, 4}));
  EXPECT_TRUE(Holds(Call(context_, "join", {x, x}, {{"weights", {5, 6}}})[0], {5, 6}));
  EXPECT_TRUE(Holds(Call(context_, "join", {x, x, x}, {{"weights", {5, 6}}})[0], {5, 6, 1}));
}

TEST_F(OperandLists, GiveEachGradientItsOwnInputsDType) {
  Tensor first;
  Tensor last;
  Call(context_, "join_grad",
       {Vector({0}), Vector({0}), Vector({0, 0}, DType::kFloat16), Vector({1, 2, 3, 4})},
       {{"weights", {0.5}}}, {&first, nullptr, &last});
  EXPECT_TRUE(Holds(first, {0.5}));
  EXPECT_TRUE(Holds(last, {3, 4}));
  EXPECT_EQ(last.dtype(), DType::kFloat16);
}

TEST_F(OperandLists, StandInProblemStrings) {
  for (const char* problem :
       {"join_grad device=cpu x[0]=float32[1] x[1]=float16[2] out_grad=float32[3] "
        "weights=[0.5,1e-07] x_grad[1]=none",
        "cut device=cpu x=float32[11] sections=[1,1,1,1,1,1,1,1,1,1,1]"})
    EXPECT_EQ(ToString(Plan(context_, ParseProblem(problem)).signature()), problem);
  EXPECT_TRUE(Refuses([] { ParseProblem("join x=float32[1]"); }, {"must be written x[i]"}));
  EXPECT_TRUE(Refuses([] { ParseProblem("join x[99999]=float32[1]"); }, {"below 1024"}));
  EXPECT_TRUE(
      Refuses([] { InferMeta(ParseProblem("join x[1]=float32[1]")); }, {"'x[0]' is missing"}));
}

TEST_F(OperandLists, AreCheckedBeforeAnythingIsWritten) {
  Tensor x = Vector({1, 2});
  Tensor piece = Vector({7});
  EXPECT_TRUE(Refuses([&] { Call(context_, "join", {}); }, {"'x[0]' is missing"}));
  EXPECT_TRUE(Refuses([&] { Call(context_, "join", std::vector<Input>(kMaxOperands + 1, x)); },
                      {"at most 1024"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "cut", {x}, {{"sections", {1, 1}}}, {&piece});
      },
      {"2", "output"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "cut", {x}, {{"sections", {1, 1}}}, {&piece, &piece});
      },
      {"out[0]", "out[1]", "overlap"}));
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "cut", {x}, {{"sections", {1.5, 0.5}}});
      },
      {"'sections'", "integer"}));
  EXPECT_TRUE(Holds(piece, {7}));
}

TEST_F(OperandLists, AreTunedWithValidIndices) {
  Candidate twin = *GlobalRegistry().Candidates("take")[0].candidate;
  twin.name = "twin";
  GlobalRegistry().AddCandidate({"take", Backend::kCpu, DType::kFloat32}, twin);
  const auto table = std::make_shared<TuningTable>();
  Context tuning({.tuning_table = table});
  Plan(tuning, ParseProblem("take x=float32[1] index=int64[4000]")).Tuned(tuning);
  EXPECT_EQ(table->size(), 1);
}

TEST_F(OperandLists, ComeThroughC) {
  constexpr std::int64_t kOne = 1;
  constexpr std::int64_t kCount = 12;
  float value = 2;
  std::array<float, kCount> joined = {};
  std::array<double, kCount> weights = {};
  weights.back() = 0.25;
  const std::vector<phi_tensor> inputs(kCount, {&value, PHI_FLOAT32, 1, &kOne});
  const phi_tensor out = {joined.data(), PHI_FLOAT32, 1, &kCount};
  const phi_attribute attribute = {
      .name = "weights", .type = PHI_ATTRIBUTE_REALS, .list_size = kCount, .reals = weights.data()};
  phi_context* context = nullptr;
  ASSERT_EQ(phi_context_create(nullptr, &context), PHI_OK);
  EXPECT_EQ(phi_call(context, "join", {inputs.data(), kCount, &out, 1}, &attribute, 1), PHI_OK)
      << phi_last_error();
  phi_context_destroy(context);
  EXPECT_EQ(joined.back(), 0.5);
}

}  // namespace
}  // namespace phi::testing
