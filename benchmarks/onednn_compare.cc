// Times held plans beside oneDNN on the convolution rows, after checking that the results agree.
//   phi_onednn_compare [PATTERN [ROUNDS [LAYERS [SAMPLE [BATCH [DTYPE]]]]]]
#include <cstdio>
#include <random>
#include <regex>

#include "benchmarks/cpu_timing.h"
#include "benchmarks/onednn_conv.h"

namespace phi::benchmarks {
namespace {

double RelativeError(Context& context, const Tensor& ours, const Tensor& theirs) {
  const Tensor actual = Cast(context, ours, DType::kFloat32);
  const Tensor expected = Cast(context, theirs, DType::kFloat32);
  double error = 0;
  double norm = 0;
  for (std::int64_t i = 0; i < actual.numel(); ++i) {
    error += std::pow(actual.data<float>()[i] - expected.data<float>()[i], 2);
    norm += std::pow(expected.data<float>()[i], 2);
  }
  return std::sqrt(error / norm);
}

// Returns oneDNN's time over ours.
double Compare(Context& context, const Workload& workload, int rounds) {
  const Plan plain(context, workload.signature);
  Operands operands(context, plain, 0);
  const Plan plan = plain.Packed(context, "filter", operands.inputs[1]);
  const auto ours = [&] { operands.Run(context, plan); };
  ours();
  std::array peers = {OneDnnConv(context, workload.signature, operands, false),
                      OneDnnConv(context, workload.signature, operands, true)};
  std::array<std::vector<double>, 2> peer_times;
  for (int i = 0; i < 2; ++i) {
    peer_times[i].push_back(Microseconds([&] { peers[i].Run(); }));
    const Tensor& result = *std::ranges::find_if(operands.outputs, &Tensor::defined);
    const double error = RelativeError(context, result, peers[i].Result());
    if (!(error < (result.dtype() == DType::kFloat32 ? 1e-4 : 1e-2)))
      throw std::runtime_error(workload.name + ": the results differ by " + std::to_string(error));
  }
  std::vector<double> our_times;
  for (int round = 0; round < rounds; ++round) {
    our_times.push_back(Microseconds(ours));
    for (int i = 0; i < 2; ++i) {
      if (peer_times[i][0] < 2 * peer_times[1 - i][0])
        peer_times[i].push_back(Microseconds([&] { peers[i].Run(); }));
    }
  }
  const double our_time = Median(our_times);
  const double peer_time = std::min(Median(peer_times[0]), Median(peer_times[1]));
  std::printf("%-54s%10.0f%10.0f%9.2f%9.0f  %s\n", workload.name.c_str(), our_time, peer_time,
              peer_time / our_time, workload.flops / our_time / 1e3, plan.kernel().c_str());
  std::fflush(stdout);
  return peer_time / our_time;
}

void CompareAll(const std::regex& pattern, int rounds, const std::filesystem::path& layers,
                std::size_t sample, std::int64_t batch, DType dtype) {
  Context context;
  const dnnl::version_t& version = *dnnl::version();
  std::printf("%d threads, oneDNN %d.%d\n%54s%10s%10s%9s%9s\n", context.options().threads,
              version.major, version.minor, "", "ours us", "peer us", "speedup", "GFLOP/s");
  std::map<std::string, std::vector<double>> groups;
  std::vector<Workload> all =
      ConvWorkloads(PHI_WORKLOADS / layers, Device::Cpu(), dtype, {.fixed_batch = batch});
  std::erase_if(all, [&](const Workload& each) { return !std::regex_search(each.name, pattern); });
  std::vector<Workload> chosen;
  std::ranges::sample(all, std::back_inserter(chosen),
                      static_cast<std::ptrdiff_t>(std::min(sample, all.size())), std::mt19937());
  // A sample has too few rows for each family.
  const char* group_name = chosen.size() < all.size() ? "$3/$2" : "$1/$3/$2";
  for (const Workload& workload : chosen) {
    const double speedup = Compare(context, workload, rounds);
    groups[std::regex_replace(workload.name, std::regex("(\\w+)/\\w+/(\\w+)/(\\w+)"), group_name)]
        .push_back(speedup);
    groups["all"].push_back(speedup);
  }
  std::printf("\n%-38s%5s%9s%7s%11s\n", "geometric means", "rows", "speedup", "worst", "under 0.9");
  for (const auto& [group, speedups] : groups) {
    std::printf("%-38s%5zu%9.2f%7.2f%11td\n", group.c_str(), speedups.size(),
                GeometricMean(speedups), std::ranges::min(speedups),
                std::ranges::count_if(speedups, [](double each) { return each < 0.9; }));
  }
}

}  // namespace
}  // namespace phi::benchmarks

int main(int argc, char** argv) try {
  phi::benchmarks::CompareAll(
      std::regex(argc > 1 ? argv[1] : ""), argc > 2 ? std::max(1, std::stoi(argv[2])) : 7,
      argc > 3 ? argv[3] : "conv.csv", argc > 4 ? std::stoul(argv[4]) : SIZE_MAX,
      argc > 5 ? std::stoll(argv[5]) : 0, phi::ParseDType(argc > 6 ? argv[6] : "float32"));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
