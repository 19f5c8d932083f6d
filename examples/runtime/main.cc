// A runtime with its own arena, thread pool and stream. It plans a network once, and then runs it
// with no allocation; on a GPU, as one CUDA graph.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "arena.h"
#include "executable.h"
#include "heap_count.h"
#include "mobilenet.h"
#include "thread_pool.h"
#ifdef WITH_CUDA
#include "gpu.h"
#endif

namespace runtime {
namespace {

constexpr std::size_t kArenaBytes = 256 << 20;
constexpr int kRuns = 20;

std::vector<float> Image(const Graph& graph) {
  return RandomElements(graph.values().front().meta.shape, 1, /*seed=*/0);
}

// The same network through one-shot calls, each into a new tensor.
phi::Tensor ReferenceResult(phi::Context& context) {
  const Graph graph = PlanMobileNet(context, phi::DType::kFloat32, phi::Device::Cpu());
  std::vector<phi::Tensor> tensors;
  for (const Value& value : graph.values()) {
    std::vector<float> elements = tensors.empty() ? Image(graph) : value.constant;
    tensors.push_back(elements.empty()
                          ? phi::Tensor()
                          : context.CopyTo({}, phi::Tensor(elements.data(), {phi::DType::kFloat32,
                                                                             value.meta.shape})));
  }
  for (const Node& node : graph.nodes()) {
    std::vector<phi::Input> inputs;
    std::vector<phi::Attribute> attributes;
    for (const ValueId input : node.inputs) inputs.emplace_back(tensors[input]);
    for (const auto& [name, value] : node.plan.signature().attributes)
      attributes.push_back({name, value});
    phi::Call(context, node.plan.signature().op, inputs, attributes, {&tensors[node.output]});
  }
  return tensors.back();
}

void CheckResult(const phi::Tensor& output, float tolerance) {
  phi::Context context;
  const phi::Tensor expected = ReferenceResult(context);
  const phi::Tensor errors =
      phi::Subtract(context, context.CopyTo(phi::Device::Cpu(), output), expected);
  const float error =
      *AbsMax(context, errors).data<float>() / *AbsMax(context, expected).data<float>();
  std::printf("  differs from one-shot float32 calls by %.1e of the largest probability\n", error);
  if (!(error < tolerance)) throw std::runtime_error("the result is wrong");
}

template <class Run>
void TimeRuns(const char* where, const Graph& graph, const Arena& arena, const Run& run) {
  run();
  const std::size_t before = HeapAllocations() + arena.allocations();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRuns; ++i) run();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const std::size_t allocations = HeapAllocations() + arena.allocations() - before;
  std::printf("%s: %zu ops in an arena of %.1f MB, %.2f ms a run, %zu allocations in %d runs\n",
              where, graph.nodes().size(), static_cast<double>(arena.used()) / 1e6,
              time.count() / kRuns, allocations, kRuns);
  if (allocations > 0) throw std::runtime_error("a run allocated memory");
}

void RunOnCpu() {
  const std::unique_ptr<std::byte, void (*)(void*)> memory(
      static_cast<std::byte*>(std::aligned_alloc(256, kArenaBytes)), std::free);
  if (!memory) throw std::bad_alloc();
  const auto arena =
      std::make_shared<Arena>(std::span(memory.get(), kArenaBytes), phi::Device::Cpu());
  const int threads = std::clamp<int>(std::thread::hardware_concurrency(), 1, 4);
  ThreadPool pool(threads);
  phi::Context context({.allocator = arena,
                        .threads = threads,
                        .parallel_for = std::bind_front(&ThreadPool::Run, &pool)});

  const Graph graph = PlanMobileNet(context, phi::DType::kFloat32, phi::Device::Cpu());
  Executable executable(context, graph);
  executable.SetInput(Image(graph));
  TimeRuns("CPU, float32", graph, *arena, [&] { executable.Run(); });
  CheckResult(executable.output(), 1e-4F);
}

#ifdef WITH_CUDA
void RunOnGpu() {
  Gpu gpu(kArenaBytes);
  const auto arena = std::make_shared<Arena>(gpu.memory(), phi::Device::Cuda());
  phi::Context context({.allocator = arena, .stream = gpu.stream()});

  const Graph graph = PlanMobileNet(context, phi::DType::kFloat16, phi::Device::Cuda());
  Executable executable(context, graph);
  executable.SetInput(Image(graph));
  gpu.Capture([&] { executable.Run(); });
  TimeRuns("GPU, float16, one CUDA graph", graph, *arena, [&] { gpu.Replay(); });
  CheckResult(executable.output(), 3e-2F);
}
#endif

}  // namespace
}  // namespace runtime

int main() try {
  runtime::RunOnCpu();
#ifdef WITH_CUDA
  if (phi::CudaDeviceCount() > 0) runtime::RunOnGpu();
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
