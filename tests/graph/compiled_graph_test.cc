// Shapes that change, shared weights, threads, listings and errors.
#include <thread>

#include "tests/support/allocators.h"
#include "tests/support/network.h"

namespace phi::testing {
namespace {

// Counts the bytes that are out.
class Ledger final : public Allocator {
 public:
  void* Allocate(std::size_t bytes, Device device, Stream stream) override {
    held += bytes;
    return real_->Allocate(bytes, device, stream);
  }
  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    held -= bytes;
    real_->Deallocate(data, bytes, device, stream);
  }

  std::atomic<std::size_t> held = 0;

 private:
  std::shared_ptr<Allocator> real_ = MakeDefaultAllocator();
};

class CompiledGraphs : public TargetTest {
 protected:
  // Of an image of ones, each result is 2 * 64 * 0.5.
  Graph Layer() {
    Graph graph;
    const Graph::Value x = graph.Input(DType::kFloat32, {1, 64, kUnknownDim, kUnknownDim}, "image");
    const Graph::Value y =
        graph.Apply("conv2d", {x, graph.Constant(context_, Filled({64, 64, 2, 1}, 1))}, {}, "conv");
    graph.Output(graph.Apply("multiply", {y, graph.Constant(context_, Filled({64, 1, 1}, 0.5))}, {},
                             "scale"));
    return graph;
  }

  Tensor Filled(const Dims& shape, double value = 1) {
    return Upload(DType::kFloat32, FilledArray(shape, value));
  }
};

TEST_P(CompiledGraphs, PlanEachNewShapeWithinTheCachesBound) {
  const CompiledGraph compiled(context_, Layer(), {.cache_capacity = 3});
  for (const std::int64_t size : {2, 3, 2, 9, 5, 2, 3}) {
    const Tensor result = compiled.Run(context_, {Filled({1, 64, size, 4})})[0];
    EXPECT_TRUE(Near(Download(result), FilledArray({1, 64, size - 1, 4}, 64)));
  }
  EXPECT_EQ(compiled.cached_plan_count(), 3);
}

TEST_P(CompiledGraphs, ShareTheirFoldedWeightsBetweenShapes) {
  const auto ledger = std::make_shared<Ledger>();
  Context context({.allocator = ledger});
  const CompiledGraph compiled(context, Layer(), {.cache_capacity = 100});
  for (std::int64_t size = 20; size < 60; ++size)
    compiled.PlanFor(context, {{DType::kFloat32, {1, 64, size, size}, {}, device()}});
  EXPECT_LE(ledger->held, 5 * 64 * 64 * 2 * sizeof(float));
}

TEST_P(CompiledGraphs, LeaveNoMemoryOfAPlanInItsGraph) {
  Graph graph;
  graph.Output(graph.Apply("matmul", {graph.Input(DType::kFloat32, {50, 70}),
                                      graph.Constant(context_, Filled({70, 90}))}));
  const auto ledger = std::make_shared<Ledger>();
  Context context({.allocator = ledger});
  EXPECT_EQ(GraphPlan(context, graph, {Filled({50, 70}).meta()}).steps().size(), 1);
  EXPECT_EQ(ledger->held, 0);
}

TEST_P(CompiledGraphs, KeepNoFormThatALentAllocatorGaveAnotherPlan) {
  Graph graph;
  graph.Output(graph.Apply("matmul", {graph.Input(DType::kFloat32, {kUnknownDim, 512}),
                                      graph.Constant(context_, Filled({512, 512}))}));
  const auto ledger = std::make_shared<Ledger>();
  {
    Context lent({.allocator = ledger});
    const GraphPlan first(lent, graph, {Filled({50, 512}).meta()});
    const GraphPlan second(context_, graph, {Filled({60, 512}).meta()});
  }
  EXPECT_EQ(ledger->held, 0);
}

TEST(GraphWeights, AreNotUnpackedOrPackedAgainForANewShape) {
  const auto allocator = std::make_shared<WatchedAllocator>();
  Context context({.allocator = allocator});
  const auto ones = [&](const Dims& shape) {
    return Upload(context, {}, DType::kFloat32, FilledArray(shape, 1));
  };
  Graph graph;
  const Graph::Value image = graph.Input(DType::kFloat32, {1, 256, kUnknownDim, 8});
  const Graph::Value y =
      graph.Apply("conv2d", {image, graph.Constant(context, ones({256, 256, 1, 1}))});
  graph.Output(graph.Apply(
      "matmul", {graph.Transpose(y, {0, 2, 3, 1}), graph.Constant(context, ones({256, 256}))}));
  const CompiledGraph compiled(context, graph);
  compiled.PlanFor(context, {{DType::kFloat32, {1, 256, 8, 8}}});
  Context later({.allocator = allocator});
  allocator->allocations = 0;
  compiled.PlanFor(later, {{DType::kFloat32, {1, 256, 9, 8}}});
  EXPECT_EQ(allocator->allocations, 0);
  EXPECT_TRUE(Near(Download(later, compiled.Run(later, {ones({1, 256, 9, 8})})[0]),
                   FilledArray({1, 9, 8, 256}, 256 * 256)));
}

// Products of one row and of many share a copy.
TEST(GraphWeights, AreHeldOnceBesideTheCallers) {
  constexpr std::size_t kBytes = sizeof(float) * 512 * 512;
  for (const bool caller_holds_them : {true, false}) {
    const auto ledger = std::make_shared<Ledger>();
    Context context({.allocator = ledger, .threads = 1});
    Tensor weights = PackedWeights(
        context, Upload(context, Device::Cpu(), DType::kFloat32, FilledArray({512, 512}, 1)));
    Graph graph;
    graph.Output(graph.Apply(
        "matmul", {graph.Input(DType::kFloat32, {kUnknownDim, 512}), graph.Constant(weights)}));
    if (!caller_holds_them) weights = {};
    const GraphPlan many(context, graph, {{DType::kFloat32, {64, 512}}});
    EXPECT_EQ(ledger->held / kBytes, caller_holds_them ? 2 : 1);
    const GraphPlan one(context, graph, {{DType::kFloat32, {1, 512}}});
    EXPECT_EQ(ledger->held / kBytes, caller_holds_them ? 2 : 1);
  }
}

// Each size has a plan of its own, so every plan but the first starts from what a kernel packed.
TEST_P(CompiledGraphs, HoldTheirWeightsOnceAndKeepTheirBits) {
  const auto ledger = std::make_shared<Ledger>();
  Context builder({.allocator = ledger});
  for (const auto& [op, sizes, shape, groups] :
       std::vector<std::tuple<std::string, Dims, Dims, int>>{
           {"matmul", {kUnknownDim, 900}, {900, 70}, 0},
           {"conv2d", {1, 40, kUnknownDim, 9}, {75, 40, 1, 1}, 1},
           {"conv2d", {1, 64, kUnknownDim, 9}, {70, 32, 3, 2}, 2},
           {"conv2d_transpose", {1, 48, kUnknownDim, 9}, {48, 37, 2, 2}, 1}}) {
    Array array = RandomArray(random_, DType::kFloat32, shape);
    array.values[1] = -0.0;
    array.values[2] = 1e-42F;
    const Tensor weights = Upload(DType::kFloat32, array);
    std::vector<Attribute> attributes;
    if (groups > 0) attributes.push_back({"groups", groups});
    Graph graph;
    const Graph::Value constant = graph.Constant(builder, weights);
    Graph reader = graph;
    graph.Output(graph.Apply(op, {graph.Input(DType::kFloat32, sizes), constant}, attributes));
    ContextOptions options = Options();
    if (!device().is_cuda()) options.force_kernel = groups > 0 ? "direct" : "gemm";
    Context planner(options);
    for (const std::int64_t size : {30, 7, 100}) {
      Dims own = sizes;
      std::ranges::replace(own, kUnknownDim, size);
      const Tensor x = Upload(DType::kFloat32, RandomArray(random_, DType::kFloat32, own));
      const Tensor result = GraphPlan(planner, graph, {x.meta()}).Run(planner, {x})[0];
      EXPECT_TRUE(Near(Download(result), Download(Call(context_, op, {x, weights}, attributes)[0]),
                       {.absolute = 1e-3}))
          << op;
      EXPECT_TRUE(device().is_cuda() || ledger->held == 0) << op;
    }
    reader.Output(reader.Apply("divide", {reader.Input(DType::kFloat32, {1}), constant}));
    const Tensor tiny = Filled({1}, 1e-30);
    EXPECT_TRUE(Near(Download(CompiledGraph(context_, reader).Run(context_, {tiny})[0]),
                     Download(Divide(context_, tiny, weights))))
        << op;
  }
}

TEST_P(CompiledGraphs, KeepNoConstantOfTheCallers) {
  Graph graph;
  Tensor weights = Filled({4}, 2);
  graph.Output(
      graph.Apply("add", {graph.Input(DType::kFloat32, {4}), graph.Constant(context_, weights)}));
  Add(context_, weights, 5, &weights);
  EXPECT_TRUE(Near(Download(CompiledGraph(context_, graph).Run(context_, {Filled({4})})[0]),
                   FilledArray({4}, 3)));
}

TEST_P(CompiledGraphs, AreSharedBetweenThreads) {
  const CompiledGraph compiled(context_, Layer(), {.cache_capacity = 2});
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      Context context({.threads = 1});
      for (int i = 0; i < 12; ++i) {
        const std::int64_t size = 2 + (i + thread) % 4;
        const Tensor x = testing::Upload(context, device(), DType::kFloat32,
                                         FilledArray({1, 64, size, 3}, thread));
        EXPECT_TRUE(Near(testing::Download(context, compiled.Run(context, {x})[0]),
                         FilledArray({1, 64, size - 1, 3}, 64 * thread)));
      }
    });
  }
}

TEST_P(CompiledGraphs, TakeEmptyTensorsAndInputsAsOutputs) {
  Graph graph;
  const Graph::Value x = graph.Input(DType::kFloat32, {kUnknownDim, 3});
  graph.Output(
      graph.Apply("sum", {graph.Apply("concat", {graph.Apply("exp", {x}), x})}, {{"axis", 0}}));
  graph.Output(x);
  graph.Output(graph.Slice(x, 1, 2, 1));
  const std::vector<Tensor> results =
      CompiledGraph(context_, graph).Run(context_, {Filled({0, 3})});
  EXPECT_TRUE(Near(Download(results[0]), FilledArray({3}, 0)));
  EXPECT_EQ(results[1].shape(), (Dims{0, 3}));
  EXPECT_EQ(results[2].shape(), (Dims{0, 0}));
}

TEST_P(CompiledGraphs, ListAndDrawTheirSteps) {
  const Tensor x = Filled({1, 64, 5, 5});
  const GraphPlan plan(context_, Layer(), {x.meta()});
  ASSERT_EQ(plan.steps().size(), 1);
  EXPECT_EQ(plan.steps()[0].nodes, (std::vector<std::string>{"conv", "scale"}));
  const std::vector<double> seconds = plan.Time(context_, {x});
  EXPECT_GT(seconds.at(0), 0);
  EXPECT_NE(plan.Describe(seconds).find(" us  conv, scale\n"), std::string::npos);
  EXPECT_NE(plan.Describe().find(plan.steps()[0].kernel), std::string::npos);
  EXPECT_NE(plan.ToDot().find("input0 -> step0;"), std::string::npos);
  EXPECT_NE(plan.ToDot().find("step0 -> output0;"), std::string::npos);
}

TEST_P(CompiledGraphs, KeepNamesAsText) {
  Graph graph;
  graph.Output(graph.Apply("exp", {graph.Input(DType::kFloat32, {1})}, {}, "a\"];\n\\N&lt;"));
  const GraphPlan plan(context_, graph, {Filled({1}).meta()});
  EXPECT_NE(plan.ToDot().find(R"(a\"]; \\N&amp;lt;\n")"), std::string::npos) << plan.ToDot();
  EXPECT_EQ(std::ranges::count(plan.Describe(), '\n'), 3);
}

TEST_P(CompiledGraphs, NameTheNodeOrOperandThatIsWrong) {
  const CompiledGraph compiled(context_, Layer());
  EXPECT_TRUE(Refuses(
      [&] {
        compiled.Run(context_, {Filled({1, 64, 1, 4})});
      },
      {"node 'conv'", "spans 2"}));
  EXPECT_TRUE(Refuses(
      [&] {
        compiled.Run(context_, {Filled({1, 3, 4, 4})});
      },
      {"input 'image' must be float32[1,64,"}));
  EXPECT_TRUE(Refuses([&] { compiled.Run(context_, {}); }, {"has 1 inputs, got 0"}));
  const Tensor x = Filled({1, 64, 3, 4});
  Tensor out = x.AsStrided({1, 64, 2, 4}, {});
  EXPECT_TRUE(Refuses([&] { compiled.Run(context_, {x}, {&out}); }, {"output 0 overlaps"}));
  out = Filled({2});
  EXPECT_TRUE(Refuses([&] { compiled.Run(context_, {x}, {&out}); },
                      {"output 0 must be float32[1,64,2,4]"}));
  EXPECT_TRUE(Refuses([&] { compiled.Run(context_, {x}, {nullptr}); }, {"output 0 is null"}));
  EXPECT_TRUE(Near(Download(x), FilledArray(x.shape(), 1)));
  EXPECT_TRUE(Refuses([&] { CompiledGraph(context_, Layer(), {.skipped_passes = {"fuse_chain"}}); },
                      {"did you mean 'fuse_chains'"}));
  EXPECT_TRUE(Refuses([&] { GraphPlan(context_, Graph(), {}); }, {"no output"}));
}

PHI_TEST_ON_BOTH_DEVICES(CompiledGraphs);

TEST(Graphs, InferShapesWithUnknownDims) {
  Graph graph;
  const Graph::Value x = graph.Input(DType::kFloat32, {kUnknownDim, 6, 4});
  EXPECT_EQ(graph.meta(graph.Reshape(x, {0, -1})).shape, (Dims{kUnknownDim, 24}));
  EXPECT_EQ(graph.meta(graph.Reshape(x, {-1, 4})).shape, (Dims{kUnknownDim, 4}));
  EXPECT_EQ(graph.meta(graph.Slice(x, -2, INT64_MAX, INT64_MIN, -4)).shape,
            (Dims{kUnknownDim, 2, 4}));
  EXPECT_EQ(graph.meta(graph.Slice(x, 1, 0, 6, INT64_MAX)).shape, (Dims{kUnknownDim, 1, 4}));
  EXPECT_EQ(graph.meta(graph.Apply("mean", {x}, {{"axis", 1}})).shape, (Dims{kUnknownDim, 4}));
}

TEST(Graphs, RefuseABadNodeAsItIsAdded) {
  Graph graph;
  Graph other;
  const Graph::Value x = graph.Input(DType::kFloat32, {2, 3});
  const Graph::Value stranger = other.Input(DType::kFloat32, {2, 3});
  EXPECT_TRUE(Refuses(
      [&] {
        graph.Apply("matmul", {x, x}, {}, "head");
      },
      {"node 'head': matmul:", "3 terms"}));
  EXPECT_TRUE(Refuses<NotFoundError>([&] { graph.Apply("rellu", {x}, {}, "act"); },
                                     {"node 'act'", "relu"}));
  EXPECT_TRUE(Refuses([&] { graph.Apply("relu", {stranger}); }, {"another graph"}));
  EXPECT_TRUE(Refuses(
      [&] {
        graph.Reshape(x, {4, -1});
      },
      {"node 'reshape_1'", "cannot be reshaped"}));
  EXPECT_TRUE(Refuses([&] { graph.Transpose(x, {0, 0}); }, {"each of the 2 dims once"}));
  EXPECT_TRUE(Refuses([&] { graph.Slice(x, 0, 0, 1, 0); }, {"step cannot be 0"}));
  EXPECT_TRUE(Refuses([&] { graph.Output(graph.Number(1)); }, {"must be a tensor"}));
  Context context;
  EXPECT_TRUE(Refuses([&] { graph.Evaluate(context, x); }, {"depends on an input"}));
}

TEST(Graphs, CompileALongPathWithNoRecursion) {
  Graph graph;
  Graph::Value x = graph.Input(DType::kFloat32, {2, 3});
  for (int i = 1; i < kMaxGraphNodes; ++i) x = graph.Transpose(x, {1, 0});
  graph.Output(graph.Apply("exp", {x}));
  EXPECT_TRUE(Refuses([&] { graph.Apply("exp", {x}); }, {"at most 65536 nodes"}));
  Context context;
  EXPECT_EQ(GraphPlan(context, graph, {{DType::kFloat32, {2, 3}}}).outputs()[0].shape,
            (Dims{3, 2}));
}

}  // namespace
}  // namespace phi::testing
