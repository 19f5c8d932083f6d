// Times every GPU kernel on a sample of convolutions, beside the estimate by which it is chosen.
#include <cstdio>
#include <random>
#include <regex>

#include "benchmarks/cpu_timing.h"
#include "benchmarks/gpu_timing.h"
#include "benchmarks/workloads.h"

namespace phi::benchmarks {
namespace {

struct Options {
  DType dtype;
  bool allow_tf32;
  std::string layers;
  std::size_t sample;
  /// 0 for each row's own.
  std::int64_t batch;
  /// Sought in a row's name and problem string.
  std::regex rows;
  /// The candidates whose every variant is timed.
  std::regex variants;
};

// Operands that outgrow L2, for any plan of one signature.
class Stopwatch {
 public:
  Stopwatch(Context& context, const Plan& plan) : context_(context) {
    constexpr std::int64_t kRotationBytes = 128 << 20;
    constexpr std::int64_t kMaxSets = 16;
    std::int64_t bytes = 0;
    for (const TensorMeta& meta : plan.signature().inputs) bytes += ByteRangeOf(meta).size();
    while (std::ssize(sets_) < std::min(kRotationBytes / bytes + 2, kMaxSets))
      sets_.emplace_back(context, plan);
    sets_.front().Run(context, plan);
    expected_ = Cast(context, Result(), Result().dtype());
  }

  double Microseconds(const Plan& plan) {
    Cast(context_, Multiply(context_, expected_, NAN), expected_.dtype(), &Result());
    const auto replay = CaptureReplay(context_, [&] {
      for (Operands& set : sets_) set.Run(context_, plan);
    });
    if (!(Largest(Subtract(context_, Result(), expected_)) <= 0.02 * Largest(expected_)))
      std::printf("    %s differs from the chosen kernel\n", plan.kernel().c_str());
    return replay() * 1e6 / static_cast<double>(sets_.size());
  }

 private:
  Tensor& Result() { return *std::ranges::find_if(sets_.front().outputs, &Tensor::defined); }

  float Largest(const Tensor& tensor) {
    const Tensor largest = context_.CopyTo(
        Device::Cpu(), Cast(context_, Max(context_, Abs(context_, tensor)), DType::kFloat32));
    context_.Synchronize();
    return *largest.data<float>();
  }

  Context& context_;
  std::vector<Operands> sets_;
  Tensor expected_;
};

ContextOptions Forcing(const Context& like, const std::string& kernel, bool tuning = false) {
  ContextOptions options = like.options();
  options.force_kernel = kernel;
  options.tuning = tuning;
  return options;
}

struct Ratios {
  /// The chosen kernel's time over the best one's.
  double regret;
  /// The time of the kernel that would be chosen without cuDNN, over the chosen one's.
  double without_cudnn;
};

Ratios Survey(Context& context, const Signature& signature, const std::regex& variants) {
  const Plan chosen(context, signature);
  Stopwatch stopwatch(context, chosen);
  const double taken = stopwatch.Microseconds(chosen);
  double least = taken;
  // Estimate and time.
  std::pair<double, double> own = {INFINITY, taken};
  std::printf("  chosen %s %.2f\n", chosen.kernel().c_str(), taken);
  const auto report = [&](const char* label, const Plan& plan, double seconds) {
    const double time = stopwatch.Microseconds(plan);
    least = std::min(least, time);
    std::printf("  %s %s %.2f %.2f\n", label, plan.kernel().c_str(), time, seconds * 1e6);
    return time;
  };
  for (const Verdict& verdict : Explain(context, signature)) {
    if (!verdict.accepted || verdict.candidate == "fallback") continue;
    Context forced(Forcing(context, verdict.candidate));
    const Plan plan(forced, signature);
    const double time = report("offered", plan, verdict.estimate.seconds);
    if (verdict.backend != Backend::kGpuDnn) own = std::min(own, {verdict.estimate.seconds, time});
    if (verdict.backend == Backend::kGpuDnn || !std::regex_search(verdict.candidate, variants))
      continue;
    Context tuning(Forcing(context, verdict.candidate, /*tuning=*/true));
    for (const Verdict& each : Explain(tuning, signature)) {
      for (const std::string& kernel : each.kernels) {
        Context one(Forcing(context, kernel));
        report("variant", Plan(one, signature), 0);
      }
    }
  }
  report("tuned", chosen.Tuned(context), 0);
  return {taken / least, own.second / taken};
}

void Report(const Options& options) {
  std::vector<Workload> workloads =
      ConvWorkloads(std::filesystem::path(PHI_WORKLOADS) / options.layers, Device::Cuda(0),
                    options.dtype, {.fixed_batch = options.batch});
  std::ranges::shuffle(workloads, std::mt19937());
  ContextOptions usual;
  usual.stream = ReplayStream();
  usual.allow_tf32 = options.allow_tf32;
  Context context(usual);
  double regrets = 0;
  std::vector<double> without_cudnn;
  for (const Workload& workload : workloads) {
    const std::string title = workload.name + " " + ToString(workload.signature);
    if (!std::regex_search(title, options.rows)) continue;
    std::printf("%s\n", title.c_str());
    const Ratios ratios = Survey(context, workload.signature, options.variants);
    regrets += ratios.regret;
    without_cudnn.push_back(ratios.without_cudnn);
    std::fflush(stdout);
    if (without_cudnn.size() == options.sample) break;
  }
  if (without_cudnn.empty()) throw InvalidArgumentError("no row matches the pattern");
  std::printf(
      "the mean regret of %zu rows is %.3f, and without cuDNN they take %.3f times as long\n",
      without_cudnn.size(), regrets / static_cast<double>(without_cudnn.size()),
      GeometricMean(without_cudnn));
}

}  // namespace
}  // namespace phi::benchmarks

int main(int argc, char** argv) try {
  const auto argument = [&](int i, const char* usual) { return i < argc ? argv[i] : usual; };
  const std::string_view format = argument(1, "bfloat16");
  phi::benchmarks::Report({phi::ParseDType(format == "tf32" ? "float32" : format), format == "tf32",
                           argument(2, "census_tuning.csv"), std::stoul(argument(3, "100")),
                           std::stoll(argument(4, "0")), std::regex(argument(5, "")),
                           std::regex(argument(6, "^$"))});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
