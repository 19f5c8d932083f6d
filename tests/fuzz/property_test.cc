// The fuzzer's target on seeded inputs. PHI_TEST_SCALE multiplies their number.

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tests/fuzz/target.h"
#include "tests/support/sample_problems.h"
#include "tests/support/target.h"

// Tensors come from the aligned form, so this sees what planning takes for itself.
[[gnu::visibility("default"), gnu::noinline]] void* operator new(std::size_t bytes) {
  if (void* memory = bytes <= 64 << 20 ? std::malloc(bytes) : nullptr) return memory;
  throw std::bad_alloc();
}
[[gnu::visibility("default"), gnu::noinline]] void* operator new(
    std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* memory,
                                                                   std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace phi::testing {
namespace {

class Properties : public TargetTest {
 protected:
  // Some inputs must be taken and some refused, or the test has reached too little.
  template <class Draw>
  void ExpectBothOutcomes(FuzzKind kind, int trials, const Draw& draw) {
    int taken = 0;
    for (int trial = 0; trial < Scaled(trials); ++trial) {
      const std::string text = static_cast<char>(kind) + draw();
      ASSERT_NO_THROW(taken += Fuzz(std::vector<std::uint8_t>(text.begin(), text.end())) ? 1 : 0)
          << ::testing::PrintToString(text);
    }
    EXPECT_GT(taken, Scaled(trials) / 50);
    EXPECT_LT(taken, Scaled(trials));
  }

  std::string Damaged(std::string text) {
    for (std::int64_t edits = Between(random_, 0, 3); edits > 0; --edits) {
      const std::size_t at = random_() % (text.size() + 1);
      const auto piece = OneOf<std::string>({"",
                                             "0",
                                             "-",
                                             "9999999",
                                             "4611686018427387904",
                                             ",1",
                                             ":[0,0]",
                                             " ",
                                             "=",
                                             "\n",
                                             "\t",
                                             "]",
                                             {static_cast<char>(random_())}});
      text.replace(at, random_() % 3, piece);
    }
    return text;
  }
};

TEST_P(Properties, ACallRunsOrIsRefused) {
  ExpectBothOutcomes(FuzzKind::kCall, 40000, [&] {
    std::string bytes(64, 0);
    std::ranges::generate(bytes, std::ref(random_));
    return bytes;
  });
}

TEST_P(Properties, ADamagedProblemStringRunsOrIsRefused) {
  const std::vector<Signature> samples = SampleProblems(Device::Cpu());
  ExpectBothOutcomes(FuzzKind::kProblemString, 20000,
                     [&] { return Damaged(ToString(samples[random_() % samples.size()])); });
}

TEST_P(Properties, ADamagedTuningFileLoadsOrIsRefused) {
  std::stringstream file;
  file << std::ifstream("tests/data/tuning_format_1.txt").rdbuf();
  const std::string body = file.str().substr(0, file.str().rfind("end "));
  ExpectBothOutcomes(FuzzKind::kTuningFile, 5000,
                     [&] { return Flip() ? '\1' + Damaged(body) : '\0' + Damaged(file.str()); });
}

TEST_P(Properties, AbsurdSizesAreRefusedBeforeAnyWork) {
  for (const auto& each : std::initializer_list<std::pair<const char*, const char*>>{
           {"add x=float32[4294967296,1] y=float32[4294967296]", "overflows 64 bits"},
           {"relu x=float32[9223372036854775807]", "overflows 64 bits"},
           {"matmul x=float32[4294967296,1] y=float32[1,4294967296]", "overflows 64 bits"},
           {"conv2d input=float32[1,1,9,9] filter=float32[1,1,1,1] paddings=4611686018427387904",
            "paddings must be at most"},
           {"conv2d_transpose x=float32[1,1,9,9] filter=float32[1,1,1,1] "
            "strides=4611686018427387904",
            "strides must be at most"}})
    EXPECT_TRUE(Refuses([&] { Plan(context_, ParseProblem(each.first)); }, {each.second}))
        << each.first;
  for (const char* problem :
       {"conv3d input=float32[2,2,262144,262144,262144] filter=float32[2,2,3,3,3]",
        "add x=float32[33554432,1] y=float32[33554432]"})
    EXPECT_TRUE(Refuses<ResourceExhaustedError>([&] { Plan(context_, ParseProblem(problem)); },
                                                {"at most 2^48 elements"}))
        << problem;
}

TEST_P(Properties, AHugeFilterIsPlannedInLittleMemory) {
  for (const char* problem :
       {"conv1d_transpose x=float32[2,8,7] filter=float32[8,8,274877906944]",
        "conv2d_transpose x=float32[2,2147483647,3,3] filter=float32[2147483647,69,17,3]"})
    EXPECT_EQ(Plan(context_, ParseProblem(problem)).kernel(), "fallback");
}

INSTANTIATE_TEST_SUITE_P(, Properties, ::testing::Values(AllTargets().back()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace phi::testing
