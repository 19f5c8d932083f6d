// Google Benchmark over the workloads, on the CPU and on the GPU if there is one.
#include <benchmark/benchmark.h>

#include <chrono>

#include "benchmarks/gpu_timing.h"
#include "benchmarks/workloads.h"

namespace phi::benchmarks {
namespace {

// GPU runs rotate over operands of this size, so that they do not come from L2.
constexpr std::int64_t kRotationBytes = std::int64_t{256} << 20;

// A convolution's gradient reads one of its inputs only for the shape.
std::int64_t BytesMoved(const Plan& plan, bool is_conv) {
  std::int64_t bytes = 0;
  for (const TensorMeta& meta : plan.signature().inputs)
    bytes += NumElements(meta.shape) * SizeOf(meta.dtype);
  if (is_conv && plan.outputs().size() > 1) return bytes;
  for (const TensorMeta& meta : plan.outputs())
    bytes += NumElements(meta.shape) * SizeOf(meta.dtype);
  return bytes;
}

void TimeOnGpu([[maybe_unused]] benchmark::State& state, [[maybe_unused]] Context& context,
               [[maybe_unused]] const Plan& plan, [[maybe_unused]] const Workload& workload) {
#if PHI_WITH_CUDA
  std::vector<Operands> sets;
  const std::int64_t count =
      std::clamp<std::int64_t>(kRotationBytes / BytesMoved(plan, workload.flops > 0) + 1, 4, 256);
  while (std::ssize(sets) < count) sets.emplace_back(context, plan, workload.offset);
  const auto replay = CaptureReplay(context, [&] {
    for (Operands& set : sets) set.Run(context, plan);
  });
  while (state.KeepRunning()) state.SetIterationTime(replay() / static_cast<double>(count));
#endif
}

void TimeWorkload(benchmark::State& state, const Workload& workload) {
  Context context;
  Plan plan(context, workload.signature);
  if (workload.signature.inputs[0].device.is_cuda()) {
    plan = plan.Tuned(context);
    TimeOnGpu(state, context, plan, workload);
  } else {
    Operands operands(context, plan, workload.offset);
    if (workload.flops > 0) plan = plan.Packed(context, "filter", operands.inputs[1]);
    operands.Run(context, plan);
    while (state.KeepRunning()) operands.Run(context, plan);
  }
  state.SetBytesProcessed(state.iterations() * BytesMoved(plan, workload.flops > 0));
  if (workload.flops > 0)
    state.counters["FLOP"] = {workload.flops, benchmark::Counter::kIsIterationInvariantRate};
  state.SetLabel(plan.kernel() + " | " + ToString(workload.signature));
}

// The host's cost of `launch`. Short bursts keep a GPU's queue from filling.
template <class Launch>
void TimeLaunches(benchmark::State& state, Context& context, const Launch& launch) {
  constexpr int kBurst = 200;
  launch();
  while (state.KeepRunningBatch(kBurst)) {
    context.Synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kBurst; ++i) launch();
    state.SetIterationTime(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}

void TimeTinyAdd(benchmark::State& state, Device device) {
  Context context;
  const TensorMeta meta{DType::kFloat32, {2, 4}, {}, device};
  Operands operands(context, Plan(context, {"add", {meta, meta}}), 0);
  TimeLaunches(state, context, [&] {
    Add(context, operands.inputs[0], operands.inputs[1], operands.outputs.data());
  });
}

void RegisterOn(Device device) {
  const std::filesystem::path folder = PHI_WORKLOADS;
  const std::string prefix = device.is_cuda() ? "gpu/" : "cpu/";
  benchmark::RegisterBenchmark((prefix + "overhead/tiny_add").c_str(), TimeTinyAdd, device)
      ->UseManualTime();
  for (const auto& workloads :
       {ConvWorkloads(folder / "conv.csv", device,
                      device.is_cuda() ? DType::kBFloat16 : DType::kFloat32),
        ElementwiseWorkloads(folder / "elementwise.csv", device),
        ElementwiseWorkloads(folder / "elementwise_more.csv", device)}) {
    for (const Workload& workload : workloads) {
      auto* entry =
          benchmark::RegisterBenchmark((prefix + workload.name).c_str(), TimeWorkload, workload)
              ->Unit(benchmark::kMicrosecond);
      device.is_cuda() ? entry->UseManualTime()->Iterations(10) : entry->UseRealTime();
    }
  }
}

void RegisterAll() {
  RegisterOn(Device::Cpu());
#if PHI_WITH_CUDA
  if (CudaDeviceCount() == 0) return;
  benchmark::RegisterBenchmark("gpu/overhead/bare_launch", [](benchmark::State& state) {
    Context context;
    TimeLaunches(state, context, [&] { LaunchBareKernel(context.stream()); });
  })->UseManualTime();
  RegisterOn(Device::Cuda());
#endif
}

}  // namespace
}  // namespace phi::benchmarks

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  phi::benchmarks::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
