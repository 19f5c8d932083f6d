#include "tests/support/target.h"

#include <cstdlib>

namespace phi::testing {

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

std::vector<std::string> TargetTest::AcceptingCandidates(Context& context,
                                                         const Signature& signature) {
  std::map<std::string, bool> accepts;
  // cuDNN's kernels fault under compute-sanitizer's racecheck.
  const bool skips_cudnn = std::getenv("PHI_TEST_SKIP_CUDNN") != nullptr;
  for (const Verdict& verdict : Explain(context, signature))
    accepts.emplace(verdict.candidate, true).first->second &=
        verdict.accepted && !(skips_cudnn && verdict.backend == Backend::kGpuDnn);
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
  const auto bytes = static_cast<std::int64_t>(plan.workspace_bytes());
  Tensor memory = context_.Allocate({DType::kUInt8, {bytes + 2 * kGuard}, {}, device()});
  Clip(context_, memory, 0xff, 0xff, &memory);
  plan.Run(context, inputs, outputs, {memory.data<std::byte>() + kGuard, plan.workspace_bytes()});
  for (const std::int64_t start : {std::int64_t{0}, kGuard + bytes})
    EXPECT_TRUE(Near(Download(memory.AsStrided({kGuard}, {1}, start)), FilledArray({kGuard}, 0xff)))
        << "bytes outside the workspace were written";
}

}  // namespace phi::testing
