#include "tests/support/target.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

namespace phi::testing {
namespace {

// Asks the driver, which the library has loaded, so that tests need not link CUDA.
bool IsHopper() {
  constexpr int kComputeCapabilityMajor = 75;
  const auto get = reinterpret_cast<int (*)(int*, int, int)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDeviceGetAttribute"));
  int major = 0;
  return get(&major, kComputeCapabilityMajor, 0) == 0 && major == 9;
}

bool LinuxLists(const std::string& flag) {
  std::ifstream words("/proc/cpuinfo");
  return std::find(std::istream_iterator<std::string>(words), {}, flag) !=
         std::istream_iterator<std::string>();
}

bool HasHardwareFor(std::string_view candidate, const Target& target) {
  if (candidate.ends_with("_sm90")) return IsHopper();
#ifdef __aarch64__
  if (candidate.ends_with("_sdot")) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  for (const auto& [suffix, flag] :
       {std::pair("_amx", "amx_int8"), {"_bf16", "avx512_bf16"}, {"_vnni", "avx512_vnni"}}) {
    if (candidate.ends_with(suffix)) return target.isa == Isa::kAvx512 && LinuxLists(flag);
  }
  return true;
}

// cuDNN's kernels fault under compute-sanitizer's racecheck.
bool IsLeftOut(const Backend& backend) {
  return backend == Backend::kGpuDnn && std::getenv("PHI_TEST_SKIP_CUDNN") != nullptr;
}

}  // namespace

void PrintTo(const Target& target, std::ostream* out) {
  *out << (target.device.is_cuda() ? "cuda" : ToString(target.isa));
}

std::vector<Target> AllTargets() {
  std::vector<Target> targets = {{Device::Cuda(), BestIsa()}};
  for (const Isa isa : {Isa::kBaseline, Isa::kAvx2, Isa::kAvx512}) {
    if (isa <= BestIsa()) targets.push_back({Device::Cpu(), isa});
  }
  return targets;
}

void TargetTest::SetUp() {
  if (device().is_cuda() && CudaDeviceCount() == 0) GTEST_SKIP() << "There is no GPU";
}

ContextOptions TargetTest::Options() { return {.threads = 3, .max_isa = GetParam().isa}; }

ExpectedOutput RoundedOnce(DType dtype, Array values, double scale) {
  const double arithmetic = 16 * Epsilon(ComputeDType(dtype));
  return {dtype,
          std::move(values),
          {Epsilon(dtype) / 2 + arithmetic,
           arithmetic * scale + (dtype == DType::kFloat16 ? 0x1p-25 : 0)}};
}

int TargetTest::Scaled(int trials) {
  const char* scale = std::getenv("PHI_TEST_SCALE");
  return static_cast<int>(std::ceil(trials * (scale != nullptr ? std::stod(scale) : 1)));
}

void TargetTest::ExpectFromEveryKernel(std::string_view op, const std::vector<Tensor>& inputs,
                                       List<Attribute> attributes,
                                       const std::vector<std::optional<ExpectedOutput>>& expected,
                                       Layout layout) {
  const std::vector<Input> operands(inputs.begin(), inputs.end());
  std::vector<std::optional<Buffer>> buffers(expected.size());
  std::vector<Tensor*> outputs(expected.size());
  const auto reset_outputs = [&] {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (const auto& each = expected[i])
        outputs[i] = &buffers[i]
                          .emplace(context_, device(), each->dtype, each->values.shape, layout)
                          .tensor();
    }
  };
  reset_outputs();
  const Signature signature = SignatureOf(op, operands, attributes, outputs);
  if (std::getenv("PHI_TEST_TRACE") != nullptr) std::cerr << ToString(signature) << '\n';
  ContextOptions options = context_.options();
  options.tuning = true;
  Context surveying(options);
  std::vector<std::string> kernels;
  for (const Verdict& verdict : Explain(surveying, signature))
    std::sample(verdict.kernels.begin(), verdict.kernels.end(), std::back_inserter(kernels), 2,
                random_);
  if (kernels.empty()) kernels.emplace_back();  // There is nothing to compute, so nothing to force.
  for (const std::string& kernel : kernels) {
    options.force_kernel = kernel;
    Context context(options);
    Plan plan(context, signature);
    if (inputs.size() > 1 && Flip() && inputs[1].defined())
      plan = plan.Packed(context, InputsOf(GlobalRegistry().FindOp(op), inputs.size())[1].name,
                         inputs[1]);
    RunInPoison(plan, context, operands, outputs);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (!expected[i]) continue;
      Tolerance tolerance = expected[i]->tolerance;
      if (kernel.starts_with("cublaslt")) tolerance.absolute += expected[i]->library_rounding;
      EXPECT_TRUE(Near(buffers[i]->Read(), expected[i]->values, tolerance))
          << "output " << i << " of " << plan.kernel() << "\n"
          << ToString(signature);
    }
    reset_outputs();
  }
}

std::vector<std::string> TargetTest::AcceptingCandidates(Context& context,
                                                         const Signature& signature) {
  std::map<std::string, bool> accepts;
  for (const Verdict& verdict : Explain(context, signature))
    accepts.emplace(verdict.candidate, true).first->second &=
        verdict.accepted && !IsLeftOut(verdict.backend);
  std::vector<std::string> names;
  for (const auto& [name, accepted] : accepts) {
    if (accepted) names.push_back(name);
  }
  if (accepts.empty()) names.emplace_back();  // There is nothing to compute, so nothing to force.
  return names;
}

void TargetTest::RunInPoison(const Plan& plan, Context& context, List<Input> inputs,
                             List<Tensor*> outputs) {
  constexpr std::int64_t kGuard = 257;
  ++hits_[plan.kernel().substr(0, plan.kernel().find_first_of(": "))];
  const auto bytes = static_cast<std::int64_t>(plan.workspace_bytes());
  Tensor memory = context_.Allocate({DType::kUInt8, {bytes + 2 * kGuard}, {}, device()});
  Clip(context_, memory, 0xff, 0xff, &memory);
  plan.Run(context, inputs, outputs, {memory.data<std::byte>() + kGuard, plan.workspace_bytes()});
  for (const std::int64_t start : {std::int64_t{0}, kGuard + bytes})
    EXPECT_TRUE(Near(Download(memory.AsStrided({kGuard}, {1}, start)), FilledArray({kGuard}, 0xff)))
        << "bytes outside the workspace were written";
}

void TargetTest::UntilEveryCandidateRan(std::string_view op, List<DType> dtypes,
                                        const std::set<std::string>& except,
                                        const std::function<void()>& round) {
  constexpr int kMaxRounds = 8;
  std::set<std::string> idle;
  for (const DType dtype : dtypes) {
    for (const auto& entry : GlobalRegistry().Candidates(op, device().type, dtype)) {
      const std::string& name = entry.candidate->name;
      if (!except.contains(name) && !IsLeftOut(entry.backend) && HasHardwareFor(name, GetParam()))
        idle.insert(name);
    }
  }
  for (int rounds = 0; rounds < kMaxRounds && !idle.empty(); ++rounds) {
    round();
    if (Scaled(100) < 100 || HasFailure()) return;  // The problems were cut short.
    std::erase_if(idle, [&](const std::string& name) { return hits_.contains(name); });
  }
  for (const std::string& name : idle)
    ADD_FAILURE() << "'" << name << "' accepted none of the problems";
}

}  // namespace phi::testing
