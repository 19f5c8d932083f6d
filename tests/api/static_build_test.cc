// A plan knows all about a call before any data exists.

#include <set>

#include "tests/support/allocators.h"
#include "tests/support/every_op.h"

namespace phi::testing {
namespace {

class StaticBuild : public TargetTest {
 protected:
  std::shared_ptr<WatchedAllocator> allocator_ = std::make_shared<WatchedAllocator>();
  std::vector<std::string> traced_kernels_;
  Context watched_{
      {.allocator = allocator_,
       .threads = 3,
       .deterministic = true,
       .trace = [this](const TraceEvent& event) { traced_kernels_.emplace_back(event.kernel); }}};
};

TEST_P(StaticBuild, PlansEveryOpWithNoTensorAndNoRun) {
  std::set<std::string> planned;
  for (const Signature& signature : SampleProblems(device()))
    planned.insert(Plan(watched_, signature).signature().op);
  EXPECT_TRUE(std::ranges::equal(planned, GlobalRegistry().OpNames()));
  EXPECT_EQ(allocator_->allocations, 0);
  EXPECT_TRUE(traced_kernels_.empty());
}

TEST_P(StaticBuild, APlansAnswerIsWhatTheRunGives) {
  for (const Signature& signature : SampleProblems(device())) {
    SCOPED_TRACE(ToString(signature));
    const Plan plan(watched_, signature);
    tools::Operands operands(context_, plan);
    const std::size_t allocations = allocator_->allocations;
    RunInPoison(plan, watched_, operands.Inputs(plan), operands.Outputs());
    EXPECT_EQ(allocator_->allocations, allocations);

    const std::vector<Tensor> results =
        Call(watched_, signature.op, operands.Inputs(plan), AsArguments(signature.attributes));
    EXPECT_EQ(traced_kernels_.back(), plan.kernel());
    for (std::size_t i = 0; i < results.size(); ++i) {
      EXPECT_EQ(ToString(results[i].meta()), ToString(plan.outputs()[i]));
      EXPECT_EQ(ToString(InferMeta(signature)[i]), ToString(plan.outputs()[i]));
    }
    EXPECT_TRUE(BitsOf(context_, results) == BitsOf(context_, operands.outputs));
  }
}

TEST_P(StaticBuild, PrunedAttributesGiveTheSameBits) {
  for (const Signature& signature : SampleProblems(device())) {
    const Plan plan(watched_, signature);
    const tools::Operands operands(context_, plan);
    AttributeMap complete = signature.attributes;
    complete.insert({{"use_cudnn", true}, {"use_mkldnn", false}, {"use_onednn", true}});
    for (const AttributeDef& def : GlobalRegistry().FindOp(signature.op).attributes)
      complete.emplace(def.name, def.default_value);
    const auto bits = [&](const AttributeMap& attributes) {
      return BitsOf(context_,
                    Call(watched_, signature.op, operands.Inputs(plan), AsArguments(attributes)));
    };
    EXPECT_TRUE(bits(signature.attributes) == bits(complete)) << ToString(signature);
  }
}

TEST_P(StaticBuild, CarriesADTypeThatAnAttributeChangesDownASequence) {
  const TensorMeta x{DType::kFloat16, {2, 16}, {}, device()};
  const TensorMeta weights{DType::kInt8, {16, 3}, {}, device()};
  const TensorMeta scale{DType::kFloat32, {}, {}, device()};
  const Plan norm(watched_,
                  {"fused_bias_residual_layernorm", {x}, {{"quant_scale", 1}, {"epsilon", 0}}});
  const Plan linear(watched_, {"quantized_matmul",
                               {norm.outputs()[0], weights, scale, scale},
                               {{"out_dtype", DType::kBFloat16}}});
  const Plan shift(watched_, {"add", {linear.outputs()[0], scale}});
  EXPECT_EQ(ToString(shift.outputs()[0]), "bfloat16[2,3]");
  EXPECT_EQ(allocator_->allocations, 0);

  const Array signs = {x.shape, BroadcastTo({{2}, {-1, 1}}, {16, 2}).values};
  const Tensor one = Upload(DType::kFloat32, FilledArray({}, 1));
  const Tensor y =
      Upload(DType::kInt8,
             BroadcastTo({{16, 1}, BroadcastTo({{2}, {0, 127}}, {8, 2}).values}, weights.shape));
  std::array<Tensor, 6> values;
  norm.Run(watched_, {Upload(x.dtype, signs)}, {values.data(), &values[1], &values[2], &values[3]});
  linear.Run(watched_, {values[0], y, one, one}, {&values[4]});
  shift.Run(watched_, {values[4], one}, {&values[5]});
  EXPECT_TRUE(Near(Download(values[5]), FilledArray({2, 3}, 9)));
}

TEST_P(StaticBuild, ATracedProblemPlansTheSameKernel) {
  std::string problem;
  Context traced({.trace = [&](const TraceEvent& event) { problem = event.problem; }});
  const Tensor x = Upload(DType::kFloat32, FilledArray({1, 8, 6, 6}, 1), Layout::kChannelsLast);
  Conv2d(traced, x, Upload(DType::kFloat32, FilledArray({4, 8, 3, 3}, 1)), {.strides = {2, 1}});
  EXPECT_EQ(ToString(Plan(traced, ParseProblem(problem)).outputs()[0]),
            "float32[1,4,2,4]:[32,1,16,4]");
}

PHI_TEST_ON_BOTH_DEVICES(StaticBuild);

}  // namespace
}  // namespace phi::testing
