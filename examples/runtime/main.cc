// A runtime with its own arena, thread pool and stream. It plans a network once, and then runs it
// with no allocation; on a GPU, as one CUDA graph.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "arena.h"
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

const phi::Dims kImage = {1, 3, 224, 224};

void CheckResult(const phi::Graph& graph, const phi::Tensor& image, const phi::Tensor& output,
                 float tolerance) {
  phi::Context context;
  const phi::CompiledGraph unfused(context, graph, {.skipped_passes = phi::GraphPasses()});
  const phi::Tensor expected = unfused.Run(context, {image})[0];
  const phi::Tensor errors =
      phi::Subtract(context, context.CopyTo(phi::Device::Cpu(), output), expected);
  const float error =
      *AbsMax(context, errors).data<float>() / *AbsMax(context, expected).data<float>();
  std::printf("  differs from the unfused float32 graph by %.1e of the largest probability\n",
              error);
  if (!(error < tolerance)) throw std::runtime_error("the result is wrong");
}

template <class Run>
void TimeRuns(const char* where, const phi::GraphPlan& plan, const Arena& arena, const Run& run) {
  run();
  const std::size_t before = HeapAllocations() + arena.allocations();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRuns; ++i) run();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const std::size_t allocations = HeapAllocations() + arena.allocations() - before;
  std::printf("%s: %zu steps in an arena of %.1f MB, %.2f ms a run, %zu allocations in %d runs\n",
              where, plan.steps().size(), static_cast<double>(arena.used()) / 1e6,
              time.count() / kRuns, allocations, kRuns);
  if (allocations > 0) throw std::runtime_error("a run allocated memory");
}

void RunOnCpu(const phi::Graph& graph, const phi::Tensor& image) {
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

  const phi::GraphPlan plan(context, graph, {image.meta()});
  phi::Tensor output = context.Allocate(plan.outputs()[0]);
  TimeRuns("CPU, float32", plan, *arena, [&] { plan.Run(context, {image}, {&output}); });
  CheckResult(graph, image, output, 1e-4F);
}

#ifdef WITH_CUDA
void RunOnGpu(const phi::Graph& graph, const phi::Tensor& image) {
  Gpu gpu(kArenaBytes);
  const auto arena = std::make_shared<Arena>(gpu.memory(), phi::Device::Cuda());
  phi::Context context(
      {.allocator = arena, .stream = gpu.stream(), .mixed_precision = {phi::PrecisionLevel::kO2}});

  const phi::Tensor input = context.CopyTo(phi::Device::Cuda(), image);
  const phi::GraphPlan plan(context, graph, {input.meta()});
  phi::Tensor output = context.Allocate(plan.outputs()[0]);
  const std::size_t bytes = plan.workspace_bytes();
  const phi::Tensor workspace = context.Allocate(
      {phi::DType::kUInt8, {static_cast<std::int64_t>(bytes)}, {}, input.device()});
  gpu.Capture([&] { plan.Run(context, {input}, {&output}, {workspace.data<std::byte>(), bytes}); });
  TimeRuns("GPU, float16, one CUDA graph", plan, *arena, [&] { gpu.Replay(); });
  CheckResult(graph, image, output, 3e-2F);
}
#endif

}  // namespace
}  // namespace runtime

int main() try {
  const phi::Graph graph = runtime::MobileNet();
  const std::vector<float> pixels = runtime::RandomElements(runtime::kImage, 1, /*seed=*/0);
  const phi::Tensor image(pixels.data(), {phi::DType::kFloat32, runtime::kImage});
  runtime::RunOnCpu(graph, image);
#ifdef WITH_CUDA
  if (phi::CudaDeviceCount() > 0) runtime::RunOnGpu(graph, image);
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
