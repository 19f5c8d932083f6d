// How the CPU convolutions' time and scratch change with the threads, the batch or the image.
//   phi_scaling threads|batch|area [PATTERN]
#include <barrier>
#include <cstdio>
#include <regex>

#include "benchmarks/cpu_timing.h"
#include "benchmarks/workloads.h"

namespace phi::benchmarks {
namespace {

constexpr int kRounds = 3;
/// On one thread. A shorter call spends too much of its time waking the others.
constexpr double kLargeMicroseconds = 10000;

class HeldPlan {
 public:
  HeldPlan(Context& context, const Signature& signature)
      : context_(context), plan_(context, signature), operands_(context, plan_, 0) {
    plan_ = plan_.Packed(context, "filter", operands_.inputs[1]);
  }

  void Time() {
    times_.push_back(Microseconds([&] { operands_.Run(context_, plan_); }));
  }
  double microseconds() const { return Median(times_); }
  double megabytes_a_thread() const {
    return static_cast<double>(plan_.workspace_bytes()) / 1e6 / context_.options().threads;
  }

 private:
  Context& context_;
  Plan plan_;
  Operands operands_;
  std::vector<double> times_;
};

// What the machine itself gives: processors may share a core, or slow down when all are busy.
double ThroughputOfIndependentCalls(int threads) {
  const auto microseconds = [](int count) {
    std::vector<double> times(count);
    std::barrier start(count);
    std::vector<std::jthread> workers;
    workers.reserve(count);
    for (double& time : times) {
      workers.emplace_back([&] {
        Context context({.threads = 1});
        HeldPlan plan(
            context,
            ParseProblem(
                "conv2d input=float32[1,32,32,64] filter=float32[64,64,1,3] data_format=NHWC"));
        for (int round = 0; round < 5 * kRounds; ++round) {
          start.arrive_and_wait();
          plan.Time();
        }
        time = plan.microseconds();
      });
    }
    workers.clear();
    return GeometricMean(times);
  };
  return threads * microseconds(1) / microseconds(threads);
}

void Measure(const std::string& what, const std::regex& pattern) {
  if (what != "threads" && what != "batch" && what != "area")
    throw std::invalid_argument("usage: phi_scaling threads|batch|area [PATTERN]");
  Context all;
  Context one({.threads = 1});
  const auto rows = [](const Growth& growth) {
    return ConvWorkloads(PHI_WORKLOADS "/conv.csv", Device::Cpu(), DType::kFloat32, growth);
  };
  const std::vector<Workload> given = rows({});
  const std::vector<Workload> grown =
      rows({.batch = what == "batch" ? 10 : 1, .width = what == "area" ? 10 : 1});
  std::printf("%d threads, against %s\n%54s%10s%10s%8s%18s\n", all.options().threads,
              what == "threads" ? "one" : "ten times the size", "", "us", "then us", "ratio",
              "MB a thread");
  std::vector<double> ratios;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!std::regex_search(given[i].name, pattern)) continue;
    HeldPlan before(all, given[i].signature);
    HeldPlan after(what == "threads" ? one : all, grown[i].signature);
    for (int round = 0; round < kRounds; ++round) {
      before.Time();
      after.Time();
    }
    const double ratio = after.microseconds() / before.microseconds();
    std::printf("%-54s%10.0f%10.0f%8.1f%9.2f%9.2f\n", given[i].name.c_str(), before.microseconds(),
                after.microseconds(), ratio, before.megabytes_a_thread(),
                after.megabytes_a_thread());
    std::fflush(stdout);
    if (what != "threads" || after.microseconds() >= kLargeMicroseconds) ratios.push_back(ratio);
  }
  if (what == "threads")
    std::printf("\nIndependent one-thread calls that fit in a core's cache: %.1f",
                ThroughputOfIndependentCalls(all.options().threads));
  if (ratios.empty()) return;
  std::printf("\n%zu %s: geometric mean %.1f, from %.1f to %.1f\n", ratios.size(),
              what == "threads" ? "rows of 10 ms or more" : "rows", GeometricMean(ratios),
              std::ranges::min(ratios), std::ranges::max(ratios));
}

}  // namespace
}  // namespace phi::benchmarks

int main(int argc, char** argv) try {
  phi::benchmarks::Measure(argc > 1 ? argv[1] : "", std::regex(argc > 2 ? argv[2] : ""));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
