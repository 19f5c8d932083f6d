#include "tests/support/every_op.h"

namespace phi::testing {
namespace {

class Plugins : public TargetTest {
 protected:
  static void SetUpTestSuite() { LoadPlugin(EXAMPLE_PLUGIN); }
};

TEST_P(Plugins, AddAnOp) {
  const Array image = {{1, 1, 3, 4}, {1, 5, 2, 0, 4, 3, -7, 8, 9, -1, 6, NAN}};
  for (const Layout layout : kAllLayouts) {
    ExpectFromEveryKernel(
        "max_pool2d", {Upload(DType::kFloat32, image, layout)}, {{"strides", {1, 2}}},
        {ExpectedOutput{DType::kFloat32, {{1, 1, 2, 2}, {5, 8, 9, NAN}}}}, layout);
  }
  EXPECT_EQ(InferMeta(ParseProblem("max_pool2d x=float32[-1,3,8,-1]"))[0].shape,
            Dims({-1, 3, 4, -1}));
  EXPECT_TRUE(Refuses(
      [&] {
        Call(context_, "max_pool2d", {Upload(DType::kFloat32, image)}, {{"kernel_size", 5}});
      },
      {"larger than the image", "problem: max_pool2d"}));
}

TEST_P(Plugins, PutTheirBackendsCandidateAheadOfABuiltInOne) {
  const Tensor x = testing::Upload(context_, Device::Cpu(), DType::kFloat32, {{2}, {-1, 2}});
  const Verdict first = Explain(context_, SignatureOf("relu", {x})).front();
  EXPECT_TRUE(first.chosen);
  EXPECT_EQ(first.backend.name, "PLAIN_LOOPS");
  EXPECT_EQ(GlobalRegistry().Backends().back(), first.backend);
  EXPECT_TRUE(Near(Download(Relu(context_, x)), {{2}, {0, 2}}));
  EXPECT_NE(Plan(context_, ParseProblem("relu x=float32[65]")).kernel(), "short_relu");
}

PHI_TEST_ON_BOTH_DEVICES(Plugins);

TEST(LoadingAPlugin, RefusesAnotherVersion) {
  EXPECT_TRUE(Refuses([] { LoadPlugin(FOREIGN_PLUGIN); },
                      {"built for version 0.9", Version(), FOREIGN_PLUGIN}));
}

TEST(LoadingAPlugin, AddsNothingIfItThrows) {
  EXPECT_TRUE(Refuses<AlreadyExistsError>([] { LoadPlugin(CLASHING_PLUGIN); },
                                          {"'relu' is already registered"}));
  EXPECT_TRUE(Refuses<NotFoundError>([] { GlobalRegistry().FindOp("relu_copy"); }, {"unknown op"}));
}

TEST(LoadingAPlugin, RefusesOtherFiles) {
  EXPECT_TRUE(
      Refuses<NotFoundError>([] { LoadPlugin("README.md"); }, {"README.md is not loaded", "ELF"}));
  EXPECT_TRUE(Refuses<NotFoundError>([] { LoadPlugin("libm.so.6"); }, {"No such file"}));
  EXPECT_TRUE(Refuses([] { LoadPlugin(PHI_LIBRARY); }, {"no PHI_PLUGIN"}));
}

}  // namespace
}  // namespace phi::testing
