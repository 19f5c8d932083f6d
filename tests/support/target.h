// Runs a test on every instruction set and on the GPU.
#pragma once

#include "tests/support/buffer.h"

namespace phi::testing {

struct Target {
  Device device;
  Isa isa;
};

void PrintTo(const Target& target, std::ostream* out);
/// The instruction sets that this processor has, and the GPU.
std::vector<Target> AllTargets();

class TargetTest : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;

  static Device device() { return GetParam().device; }
  /// Three threads, so that work splits unevenly. Workspaces and outputs start as poison.
  static ContextOptions Options();

  Tensor Upload(DType dtype, const Array& array, Layout layout = Layout::kRowMajor) {
    return testing::Upload(context_, device(), dtype, array, layout);
  }
  Array Download(const Tensor& tensor) { return testing::Download(context_, tensor); }

  /// The names of the candidates that accept every output of the call.
  static std::vector<std::string> AcceptingCandidates(Context& context, const Signature& signature);

  /// Runs `plan` with a workspace of just the size that it asks for, misaligned and poisoned.
  void RunInPoison(const Plan& plan, Context& context, List<Input> inputs, List<Tensor*> outputs);

  Context context_{Options()};
  Random random_{20240607};
};

#define PHI_TEST_ON_ALL_TARGETS(Suite)                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(AllTargets()), \
                           ::testing::PrintToStringParamName())

}  // namespace phi::testing
