// Times held plans beside oneDNN on the convolution rows, after checking that the results agree.
//   phi_onednn_compare [PATTERN [ROUNDS [LAYERS]]]
#include <cstdio>
#include <regex>

#include "benchmarks/cpu_timing.h"
#include "benchmarks/onednn_conv.h"

namespace phi::benchmarks {
namespace {

double RelativeError(const Tensor& actual, const Tensor& expected) {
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
    const double error =
        RelativeError(*std::ranges::find_if(operands.outputs, &Tensor::defined), peers[i].Result());
    if (!(error < 1e-4))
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

void CompareAll(const std::regex& pattern, int rounds, const std::filesystem::path& layers) {
  Context context;
  const dnnl::version_t& version = *dnnl::version();
  std::printf("%d threads, oneDNN %d.%d\n%54s%10s%10s%9s%9s\n", context.options().threads,
              version.major, version.minor, "", "ours us", "peer us", "speedup", "GFLOP/s");
  std::map<std::string, std::vector<double>> groups;
  for (const Workload& workload :
       ConvWorkloads(PHI_WORKLOADS / layers, Device::Cpu(), DType::kFloat32)) {
    if (!std::regex_search(workload.name, pattern)) continue;
    groups[std::regex_replace(workload.name, std::regex("/\\w+/(\\w+)/(\\w+)"), "/$2/$1")]
        .push_back(Compare(context, workload, rounds));
  }
  std::printf("\n%-38s%5s%9s%7s\n", "geometric means", "rows", "speedup", "worst");
  for (const auto& [group, speedups] : groups) {
    std::printf("%-38s%5zu%9.2f%7.2f\n", group.c_str(), speedups.size(), GeometricMean(speedups),
                std::ranges::min(speedups));
  }
}

}  // namespace
}  // namespace phi::benchmarks

int main(int argc, char** argv) try {
  phi::benchmarks::CompareAll(std::regex(argc > 1 ? argv[1] : ""),
                              argc > 2 ? std::max(1, std::stoi(argv[2])) : 7,
                              argc > 3 ? argv[3] : "conv.csv");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
