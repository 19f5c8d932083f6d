#include "integrations/onnxruntime/plan_cache.h"

#include "tests/support/target.h"

namespace phi::testing {
namespace {

class ProvidersPlans : public ::testing::Test {
 protected:
  // With a constant of its own, which has so many elements.
  GraphPlan PlanWith(std::int64_t elements) {
    Graph graph;
    const Graph::Value one =
        graph.Constant(context_, Upload(context_, {}, DType::kFloat32, FilledArray({1}, 1)));
    graph.Output(graph.Apply("add", {graph.Input(DType::kFloat32, {elements}),
                                     graph.Apply("exp", {graph.Expand(one, {elements})})}));
    return {context_, graph, {{DType::kFloat32, {elements}}}};
  }

  // Asks for each of so many shapes in turn, and gives the number that had a plan.
  int Hits(int shapes, const GraphPlan& plan) {
    int hits = 0;
    for (int shape = 0; shape < shapes; ++shape) {
      if (cache_.Find(std::to_string(shape))) {
        ++hits;
      } else {
        cache_.Insert(std::to_string(shape), plan);
      }
    }
    return hits;
  }

  int Kept(int shapes) {
    int kept = 0;
    for (int shape = 0; shape < shapes; ++shape) kept += cache_.Find(std::to_string(shape)) ? 1 : 0;
    return kept;
  }

  Context context_;
  ort::PlanCache cache_;
};

TEST_F(ProvidersPlans, StayFewWhileNoShapeComesBack) {
  EXPECT_EQ(Hits(1000, PlanWith(4)), 0);
  EXPECT_EQ(Kept(1000), 16);
}

TEST_F(ProvidersPlans, GrowToHoldTheShapesThatComeBack) {
  const GraphPlan plan = PlanWith(4);
  Hits(200, plan);
  Hits(200, plan);
  EXPECT_EQ(Hits(200, plan), 200);
}

TEST_F(ProvidersPlans, StopGrowingAtTheirBoundOfBytes) {
  const GraphPlan plan = PlanWith(1 << 20);
  EXPECT_EQ(plan.own_bytes() >> 20, 4);
  for (int round = 0; round < 3; ++round) Hits(200, plan);
  EXPECT_EQ(Kept(200), 16 + 15);
}

}  // namespace
}  // namespace phi::testing
