// What a tensor full of NaN costs each convolution, beside the same call on noise.
#include <cstdio>
#include <regex>

#include "benchmarks/cpu_timing.h"
#include "benchmarks/gpu_timing.h"
#include "benchmarks/workloads.h"

namespace phi::benchmarks {
namespace {

constexpr int kRounds = 5;
// So that a GPU's operands do not come from L2.
constexpr int kGpuOperandSets = 6;

double Time(Context& context, const Plan& plan, std::vector<Operands>& sets) {
  const auto run = [&] {
    for (Operands& set : sets) set.Run(context, plan);
  };
  std::function<double()> clock = [&] { return Microseconds(run); };
#if PHI_WITH_CUDA
  if (plan.signature().inputs[0].device.is_cuda())
    clock = [replay = CaptureReplay(context, run)] { return replay() * 1e6 / kGpuOperandSets; };
#endif
  std::vector<double> times(kRounds);
  std::ranges::generate(times, clock);
  return Median(times);
}

void Report(Device device, DType dtype, const std::regex& pattern, const std::string& layers) {
  std::vector<double> clean_times;
  std::vector<double> ratios;
  Context context;
  for (const Workload& workload :
       ConvWorkloads(std::filesystem::path(PHI_WORKLOADS) / layers, device, dtype)) {
    if (!std::regex_search(workload.name, pattern)) continue;
    const Plan plan(context, workload.signature);
    const auto time_with_nan_in = [&](std::optional<std::size_t> input) {
      std::vector<Operands> sets;
      while (std::ssize(sets) < (device.is_cuda() ? kGpuOperandSets : 1)) {
        Operands& set = sets.emplace_back(context, plan);
        if (input) Add(context, set.inputs[*input], NAN, &set.inputs[*input]);
      }
      return Time(context, plan, sets);
    };
    const double clean = clean_times.emplace_back(time_with_nan_in(std::nullopt));
    // A gradient reads the input that it belongs to only for its shape.
    const std::size_t factor = plan.outputs().size() > 1 && plan.outputs()[0].is_tensor() ? 1 : 0;
    const double first = time_with_nan_in(factor);
    const double second = time_with_nan_in(plan.signature().inputs.size() - 1);
    ratios.push_back(std::max(first, second) / clean);
    std::printf("%-52s %9.1f us  %5.2f %5.2f  %s\n", workload.name.c_str(), clean, first / clean,
                second / clean, plan.kernel().c_str());
  }
  if (ratios.empty()) throw InvalidArgumentError("no row matches the pattern");
  std::printf("geometric means: %.2f us on noise, and %.2f times that on NaN (at most %.2f)\n",
              GeometricMean(clean_times), GeometricMean(ratios), std::ranges::max(ratios));
}

}  // namespace
}  // namespace phi::benchmarks

int main(int argc, char** argv) try {
  const auto argument = [&](int i, const char* usual) { return i < argc ? argv[i] : usual; };
  phi::benchmarks::Report(phi::ParseDevice(argument(1, "cpu")),
                          phi::ParseDType(argument(2, "float32")), std::regex(argument(3, "")),
                          argument(4, "conv.csv"));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
