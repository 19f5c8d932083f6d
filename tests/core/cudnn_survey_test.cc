#include <gtest/gtest.h>

#include "phi/kernels/gpudnn/survey.h"

namespace phi::gpudnn {
namespace {

TEST(CudnnSurvey, EngineNumbersCountOnlyWhereTheyWereTested) {
  const Engine rounds{ConvPass::kFilterGrad, 47, 1024};
  const Engine sound{ConvPass::kFilterGrad, 48, 1024};
  for (const Platform tested : {Platform{91400, 90}, Platform{91901, 90}}) {
    EXPECT_FALSE(KeepsToItsNotes(tested, rounds, DType::kFloat16));
    EXPECT_TRUE(KeepsToItsNotes(tested, rounds, DType::kFloat32));
    EXPECT_TRUE(KeepsToItsNotes(tested, sound, DType::kFloat16));
  }
  for (const Platform untested : {Platform{92000, 90}, Platform{91500, 90}, Platform{91900, 80}}) {
    EXPECT_FALSE(KeepsToItsNotes(untested, sound, DType::kFloat16));
    EXPECT_TRUE(KeepsToItsNotes(untested, {ConvPass::kFilterGrad, 47, 0}, DType::kFloat16));
  }
}

TEST(CudnnSurvey, KnowsTheGeneralEnginesAsSlowOnAnyPlatform) {
  for (const Platform platform : {Platform{91900, 90}, Platform{92500, 120}}) {
    EXPECT_GT(SlowdownOf(platform, 0), SlowdownOf(platform, 1));
    EXPECT_GT(SlowdownOf(platform, 1), 2 * SlowdownOf(platform, 30));
    EXPECT_EQ(SlowdownOf(platform, 65), 1);
  }
}

}  // namespace
}  // namespace phi::gpudnn
