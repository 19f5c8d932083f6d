// Runs a test on every instruction set and on the GPU.
#pragma once

#include <set>

#include "tests/support/buffer.h"

namespace phi::testing {

struct Target {
  Device device;
  Isa isa;
};

void PrintTo(const Target& target, std::ostream* out);
/// The instruction sets that this processor has, and the GPU.
std::vector<Target> AllTargets();

struct ExpectedOutput {
  DType dtype;
  Array values;
  Tolerance tolerance = {};
  /// What cuBLASLt may add to that, as it rounds its sums before an epilogue gets them.
  double library_rounding = 0;
};

/// For a result that is rounded once to `dtype`, after arithmetic whose errors are relative to
/// `scale`.
ExpectedOutput RoundedOnce(DType dtype, Array values, double scale);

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

  /// A number of random problems, times PHI_TEST_SCALE.
  static int Scaled(int trials);

  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool Flip() { return random_() % 2 == 0; }

  /// Runs the call with every kernel that is on offer, into outputs of this layout.
  void ExpectFromEveryKernel(std::string_view op, const std::vector<Tensor>& inputs,
                             List<Attribute> attributes,
                             const std::vector<std::optional<ExpectedOutput>>& expected,
                             Layout layout = Layout::kRowMajor);

  /// The names of the candidates that accept every output of the call.
  static std::vector<std::string> AcceptingCandidates(Context& context, const Signature& signature);

  /// Runs `plan` with a workspace of just the size that it asks for, misaligned and poisoned.
  void RunInPoison(const Plan& plan, Context& context, List<Input> inputs, List<Tensor*> outputs);

  /// Runs `round` of random problems, and a few more until RunInPoison has run every candidate of
  /// the op and dtypes. So one that always declines fails the test, unless it needs other hardware.
  void UntilEveryCandidateRan(std::string_view op, List<DType> dtypes,
                              const std::set<std::string>& except,
                              const std::function<void()>& round);

  Context context_{Options()};
  Random random_{20240607};

 private:
  std::map<std::string, int, std::less<>> hits_;
};

#define PHI_TEST_ON_ALL_TARGETS(Suite)                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(AllTargets()), \
                           ::testing::PrintToStringParamName())

/// The GPU, and the strongest instruction set.
#define PHI_TEST_ON_BOTH_DEVICES(Suite)                                                           \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(AllTargets().front(), AllTargets().back()), \
                           ::testing::PrintToStringParamName())

}  // namespace phi::testing
