// phi-ops: looks into the registry, and explains and times problem strings.

#include <getopt.h>

#include <charconv>
#include <iostream>

#include "phi/core/text.h"
#include "tools/commands.h"

namespace phi::tools {
namespace {

constexpr const char* kUsage = R"(usage: phi-ops [OPTIONS] COMMAND

  list             every op, with its inputs and outputs
  show OP          an op's attributes and kernels
  explain PROBLEM  each candidate, and why it is chosen or not
  time PROBLEM     run it on random operands
  reference        every op as a Markdown table

A PROBLEM is as errors, benchmarks and traces print it:
  phi-ops time 'conv2d device=cpu input=float32[1,3,224,224] filter=float32[64,3,7,7] strides=2'

  --plugin FILE    load a plug-in first; may be repeated
  --threads N      CPU threads (default: all)
  --kernel NAME    force a candidate, or a candidate:variant
  --pack INPUT     time it with this input packed ahead, such as filter
  --tune           time the candidates, and take the fastest
  --strict, --deterministic, --tf32    set those options of the context
  --version, --help
)";

constexpr int kUsageStatus = 2;

int ParseThreads(std::string_view text) {
  int threads = 0;
  const char* end = text.data() + text.size();
  if (const auto [stop, error] = std::from_chars(text.data(), end, threads);
      error != std::errc() || stop != end)
    Reject("--threads takes a number, got '", text, "'");
  return threads;
}

int Run(int argc, char** argv) {
  static constexpr std::array<option, 11> kOptions = {{{"plugin", required_argument, nullptr, 'p'},
                                                       {"threads", required_argument, nullptr, 'j'},
                                                       {"kernel", required_argument, nullptr, 'k'},
                                                       {"pack", required_argument, nullptr, 'w'},
                                                       {"tune", no_argument, nullptr, 't'},
                                                       {"strict", no_argument, nullptr, 's'},
                                                       {"deterministic", no_argument, nullptr, 'd'},
                                                       {"tf32", no_argument, nullptr, 'f'},
                                                       {"version", no_argument, nullptr, 'v'},
                                                       {"help", no_argument, nullptr, 'h'}}};
  ContextOptions options;
  options.tuning_table = std::make_shared<TuningTable>();
  std::string packed;
  for (int letter = 0; (letter = getopt_long(argc, argv, "h", kOptions.data(), nullptr)) != -1;) {
    if (letter == '?') return kUsageStatus;
    if (letter == 'h' || letter == 'v') {
      std::cout << (letter == 'h' ? kUsage : StrCat(Version(), "\n"));
      return 0;
    }
    if (letter == 'p') LoadPlugin(optarg);
    if (letter == 'j') options.threads = ParseThreads(optarg);
    if (letter == 'k') options.force_kernel = optarg;
    if (letter == 'w') packed = optarg;
    options.tuning |= letter == 't';
    options.strict |= letter == 's';
    options.deterministic |= letter == 'd';
    options.allow_tf32 |= letter == 'f';
  }

  const std::string_view command = optind < argc ? argv[optind++] : "";
  const std::string subject = Join(std::span(argv + optind, argv + argc), " ");
  if (command == "list" && subject.empty()) {
    ListOps();
  } else if (command == "reference" && subject.empty()) {
    PrintReference();
  } else if (command == "show" && !subject.empty()) {
    ShowOp(subject);
  } else if (command == "explain" || command == "time") {
    const Signature signature = ParseProblem(subject);
    for (const TensorMeta& input : signature.inputs) {
      if (input.device.is_cuda()) options.cuda_device = input.device.index;
    }
    Context context(options);
    command == "time" ? TimeProblem(context, signature, packed)
                      : ExplainProblem(context, signature);
  } else {
    std::cerr << kUsage;
    return kUsageStatus;
  }
  return 0;
}

}  // namespace
}  // namespace phi::tools

int main(int argc, char** argv) try {
  return phi::tools::Run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "phi-ops: " << error.what() << '\n';
  return 1;
}
