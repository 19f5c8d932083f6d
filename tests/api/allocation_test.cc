// A warm call allocates nothing but its outputs.
#include <atomic>
#include <cstdlib>

#include "tests/support/buffer.h"
#include "tests/support/conv_case.h"
#include "tests/support/every_op.h"
#include "tests/support/list_ops.h"

namespace {
std::atomic<std::int64_t> allocations = 0;
}

// Counting in malloc sees Eigen's allocations as well as operator new's. The sanitizers own malloc.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" void* __libc_malloc(std::size_t size);  // NOLINT: glibc's name.
extern "C" [[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
extern "C" void* __libc_memalign(std::size_t alignment, std::size_t size);  // NOLINT
extern "C" [[gnu::visibility("default")]] void* aligned_alloc(std::size_t alignment,
                                                              std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

namespace phi::testing {
namespace {

template <class Body>
std::int64_t WarmAllocations(const Body& body) {
  const std::int64_t cold = allocations;
  body();  // Allocates the outputs.
  body();  // Plans for outputs that are given.
  const std::int64_t warm = allocations;
  EXPECT_GT(warm, cold);
  body();
  return allocations - warm;
}

TEST(WarmCalls, OfElementwiseOpsAllocateNothing) {
  Context context({.threads = 2});
  const Tensor x = Upload(context, {}, DType::kFloat32, FilledArray({500, 600}, 1));
  const Tensor y = Upload(context, {}, DType::kFloat64, FilledArray({600}, 1));
  std::array<Tensor, 3> outputs;
  EXPECT_EQ(WarmAllocations([&] {
              Multiply(context, x, y, outputs.data());
              Call(context, "multiply_grad", {x, y, outputs[0]}, {}, {&outputs[1], &outputs[2]});
            }),
            0);
}

TEST(WarmCalls, OfEveryOpAllocateNothing) {
  AddListOps(GlobalRegistry());
  Context context({.threads = 2});
  for (const Signature& signature : SampleProblems(Device::Cpu())) {
    const Plan plan(context, signature);
    tools::Operands operands(context, plan);
    const std::vector<Input> inputs = operands.Inputs(plan);
    const std::vector<Tensor*> outputs = operands.Outputs();
    const std::vector<Attribute> attributes = AsArguments(signature.attributes);
    EXPECT_EQ(WarmAllocations([&] { Call(context, signature.op, inputs, attributes, outputs); }), 0)
        << ToString(signature);
  }
}

TEST(WarmCalls, OnPackedWeightsAllocateNothing) {
  Context context({.threads = 2});
  const Tensor x = Upload(context, {}, DType::kFloat32, FilledArray({1, 32, 9, 9}, 1));
  const PackedWeights w(context,
                        Upload(context, {}, DType::kFloat32, FilledArray({32, 32, 3, 3}, 1)));
  Tensor out;
  EXPECT_EQ(WarmAllocations([&] { Conv2d(context, x, w, {}, &out); }), 0);
}

TEST(WarmCalls, OfACompiledGraphAllocateNothing) {
  Context context({.threads = 2});
  Graph graph;
  const Graph::Value x = graph.Input(DType::kFloat32, {1, 32, kUnknownDim, 9});
  const Graph::Value w =
      graph.Constant(context, Upload(context, {}, DType::kFloat32, FilledArray({32, 32, 3, 3}, 1)));
  const Graph::Value y = graph.Apply("conv2d", {x, w}, {{"paddings", 1}});
  graph.Output(graph.Apply("concat", {y, graph.Apply("exp", {graph.Apply("add", {y, x})})}));
  const CompiledGraph compiled(context, graph);
  const Tensor image = Upload(context, {}, DType::kFloat32, FilledArray({1, 32, 9, 9}, 1));
  Tensor out;
  EXPECT_EQ(WarmAllocations([&] { compiled.Run(context, {image}, {&out}); }), 0);
}

TEST(WarmCalls, OfConvolutionsAllocateNothing) {
  Random random(1);
  Context context({.threads = 2});
  for (const ConvClass kind : kAllConvClasses) {
    const ConvCase c = RandomConvCase(random, kind, 3e6);
    const Tensor input = Upload(context, {}, DType::kFloat32, FilledArray(c.input_shape(), 1));
    const Tensor filter = Upload(context, {}, DType::kFloat32, FilledArray(c.filter_shape(), 1));
    const std::vector<Attribute> attributes = c.attributes();
    const std::array ops = {c.op(), c.op() + "_grad"};
    std::array<Tensor, 3> outputs;
    EXPECT_EQ(WarmAllocations([&] {
                Call(context, ops[0], {input, filter}, attributes, {outputs.data()});
                Call(context, ops[1], {input, filter, outputs[0]}, attributes,
                     {&outputs[1], &outputs[2]});
              }),
              0);
  }
}

}  // namespace
}  // namespace phi::testing
#endif
