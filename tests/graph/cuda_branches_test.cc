// A captured run lets its steps pass one another. These replay it in the latest order that it
// allows, so that a missing wait shows on any GPU.
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <set>

#include "tests/support/cuda_driver.h"
#include "tests/support/network.h"

namespace phi::testing {
namespace {

// The runtime's forms of the functions on dependencies differ between its releases.
constexpr unsigned kDriverVersion = 12030;

std::vector<CUgraphNode> DependenciesOf(CUgraphNode node) {
  const auto get = FindDriverFunction<PFN_cuGraphNodeGetDependencies_v12030>(
      "cuGraphNodeGetDependencies", kDriverVersion);
  std::size_t count = 0;
  EXPECT_EQ(get(node, nullptr, nullptr, &count), CUDA_SUCCESS);
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);
  EXPECT_TRUE(count == 0 || get(node, nodes.data(), edges.data(), &count) == CUDA_SUCCESS);
  return nodes;
}

std::vector<CUgraphNode> NodesOf(cudaGraph_t graph) {
  std::size_t count = 0;
  cudaGraphGetNodes(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  cudaGraphGetNodes(graph, nodes.data(), &count);
  return nodes;
}

// Chains the nodes, always taking the latest that is ready. Returns how many edges that took.
int PutLatestFirst(cudaGraph_t graph) {
  const auto add = FindDriverFunction<PFN_cuGraphAddDependencies_v12030>("cuGraphAddDependencies",
                                                                         kDriverVersion);
  std::vector<CUgraphNode> left = NodesOf(graph);
  std::set<CUgraphNode> done;
  int added = 0;
  for (CUgraphNode previous = nullptr; !left.empty(); std::erase(left, previous)) {
    CUgraphNode next = *std::find_if(left.rbegin(), left.rend(), [&](CUgraphNode node) {
      return std::ranges::all_of(DependenciesOf(node), [&](auto on) { return done.contains(on); });
    });
    if (previous != nullptr && std::ranges::count(DependenciesOf(next), previous) == 0) {
      EXPECT_EQ(add(graph, &previous, &next, nullptr, 1), CUDA_SUCCESS);
      ++added;
    }
    done.insert(previous = next);
  }
  return added;
}

class Branches : public GraphTest {
 protected:
  // Each step reads any of the last few results, and some write slices of one concat.
  void Draw(Network& net, std::int64_t steps) {
    std::vector<Term> terms = {net.Input({1, 8, 6, 6})};
    const auto pick = [&] {
      return terms[Between(random_, std::max<std::int64_t>(std::ssize(terms) - 6, 0),
                           std::ssize(terms) - 1)];
    };
    while (std::ssize(terms) <= steps) {
      const std::int64_t kind = Between(random_, 0, 3);
      const Term x = pick();
      const Term y = pick();
      terms.push_back(kind == 0   ? net("tanh", {net("add", {x, y})})
                      : kind == 1 ? net("pool2d", {x}, {{"kernel_size", 3}, {"paddings", 1}})
                      : kind == 2
                          ? net.Conv(x, 8)
                          : net("concat", {net.Conv(x, 4, 1), net.Conv(y, 4, 1)}, {{"axis", 1}}));
      if (random_() % 8 == 0) net.Output(terms.back());
    }
    net.Output(terms.back());
  }

  // The capture also makes the graph's input and copies its outputs.
  int ReplayLatestFirst(const Network& net) {
    cudaStream_t stream = cudaStreamPerThread;
    ContextOptions options = Options();
    options.stream = stream;
    Context context(options);
    const Tensor given = Upload(net.dtype(), net.inputs()[0]);
    context_.Synchronize();
    Tensor x = Cast(context, given, net.dtype());
    const GraphPlan plan(context, net.graph(), {x.meta()});
    std::vector<Tensor> results(net.outputs().size());
    std::vector<Tensor> copies;
    std::vector<Tensor*> outputs(results.size());
    std::ranges::transform(results, outputs.begin(), [](Tensor& result) { return &result; });
    plan.Run(context, {x}, outputs);
    std::vector<Array> expected;
    for (Tensor& result : results) {
      expected.push_back(testing::Download(context, result));
      Multiply(context, result, NAN, &result);
      copies.push_back(Cast(context, result, net.dtype()));
    }
    Multiply(context, x, NAN, &x);
    const auto bytes = static_cast<std::int64_t>(plan.workspace_bytes());
    const Tensor workspace = context.Allocate({DType::kUInt8, {bytes}, {}, device()});

    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    Cast(context, given, net.dtype(), &x);
    plan.Run(context, {x}, outputs, {workspace.data<std::byte>(), plan.workspace_bytes()});
    for (std::size_t i = 0; i < results.size(); ++i)
      Cast(context, results[i], net.dtype(), &copies[i]);
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    const int added = PutLatestFirst(graph);
    cudaGraphExec_t executable = nullptr;
    EXPECT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
    EXPECT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    for (std::size_t i = 0; i < copies.size(); ++i)
      EXPECT_TRUE(Near(testing::Download(context, copies[i]), expected[i])) << plan.Describe();
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    return added;
  }
};

TEST_P(Branches, GiveTheSameBitsInAnyOrder) {
  int added = 0;
  for (int trial = 0; trial < Scaled(30) + 2 && !HasFailure(); ++trial) {
    Network net(random_, OneOf({DType::kFloat32, DType::kFloat16}));
    Draw(net, OneOf({4, 12, 100}));
    added += ReplayLatestFirst(net);
  }
  EXPECT_GT(added, 0);
}

TEST_P(Branches, OfManyStepsAllEndBeforeTheRunDoes) {
  const Term x = net_.Input({1, 8, 6, 6});
  for (int branch = 0; branch < 150; ++branch) net_.Output(net_.Conv(x, 8));
  EXPECT_GT(ReplayLatestFirst(net_), 0);
}

TEST_P(Branches, LeaveAChainAsItIs) {
  net_.Output(net_.Conv(net_.Conv(net_.Conv(net_.Input({1, 8, 6, 6}), 8), 8), 8));
  EXPECT_EQ(ReplayLatestFirst(net_), 0);
}

TEST_P(Branches, JoinAgainAfterAStepFails) {
  const Term x = net_.Input({1, 8, 6, 6});
  for (int branch = 0; branch < 4; ++branch)
    net_.Output(net_("tanh", {net_("add", {x, net_.Constant({8, 1, 1})})}));
  int steps_left = -1;
  ContextOptions options = Options();
  options.stream = cudaStreamPerThread;
  options.trace = [&](const TraceEvent& /*event*/) {
    if (steps_left-- == 0) throw std::runtime_error("the trace is full");
  };
  Context context(options);
  Tensor input = Upload(net_.dtype(), net_.inputs()[0]);
  const GraphPlan plan(context, net_.graph(), {input.meta()});
  context_.Synchronize();
  std::vector<Tensor> results = plan.Run(context, {input});
  Multiply(context, input, 2, &input);

  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  steps_left = 3;
  EXPECT_THROW(plan.Run(context, {input}, {&results[0], &results[1], &results[2], &results[3]}),
               std::runtime_error);
  Multiply(context, input, 2, &input);
  ASSERT_EQ(cudaStreamEndCapture(cudaStreamPerThread, &graph), cudaSuccess);
  // What overwrites the input waits for all three steps that read it.
  const std::vector<CUgraphNode> nodes = NodesOf(graph);
  ASSERT_EQ(nodes.size(), 4);
  EXPECT_EQ(DependenciesOf(nodes.back()).size(), 3);
  cudaGraphDestroy(graph);
}

INSTANTIATE_TEST_SUITE_P(, Branches, ::testing::Values(AllTargets().front()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace phi::testing
