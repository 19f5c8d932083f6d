// Tuning files that release 1.0 wrote pick the same kernels, under their present names.
#include <fstream>

#include "tests/support/array.h"

namespace phi::testing {
namespace {

// `names` holds what each candidate in the file is called now.
void ExpectSameKernels(const std::string& file, const std::map<std::string, std::string>& names) {
  const auto table = std::make_shared<TuningTable>();
  try {
    table->Load(file);
  } catch (const InvalidArgumentError& error) {
    ASSERT_NE(std::string_view(error.what()).find("made on"), std::string_view::npos)
        << error.what();
    GTEST_SKIP() << error.what();
  }
  Context context({.threads = 2, .max_isa = Isa::kAvx2, .tuning_table = table});
  std::ifstream lines(file);
  std::size_t entries = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.find('\t') == std::string::npos) continue;
    SCOPED_TRACE(line);
    ++entries;
    const Signature signature = ParseProblem(line.substr(0, line.find(" |")));
    std::string kernel = line.substr(line.find('\t') + 1);
    const std::string candidate = kernel.substr(0, kernel.find(':'));
    const std::string family = signature.inputs[0].dtype == DType::kInt8 ? "int8 " : "";
    kernel.replace(0, candidate.size(), names.at(family + candidate));
    EXPECT_EQ(Plan(context, signature).kernel(), kernel);
    const std::vector<Verdict> verdicts = Explain(context, signature);
    EXPECT_EQ(std::ranges::find_if(verdicts, &Verdict::chosen)->reason, "the tuning table has it");
  }
  EXPECT_GT(entries, 0);
  EXPECT_EQ(table->size(), entries);
}

TEST(AFileOfFormat1, PicksTheSameCpuKernels) {
  if (BestIsa() < Isa::kAvx2) GTEST_SKIP() << "The processor lacks AVX2";
  ExpectSameKernels("tests/data/tuning_format_1_avx2.txt",
                    {{"int8 depthwise", "int8_depthwise"},
                     {"lanewise", "depthwise_packed"},
                     {"pointwise", "pointwise_nchw"},
                     {"tap_products", "gemm_col2im"},
                     {"unfolded", "im2col_filter_grad"},
                     {"vector_groups", "grouped_filter_grad"},
                     {"winograd", "winograd"}});
}

// It loads only on the GPU, driver and cuDNN that its second line names.
TEST(AFileOfFormat1, PicksTheSameGpuKernels) {
  ExpectSameKernels("tests/data/tuning_format_1_h100.txt",
                    {{"banded", "depthwise_toeplitz"},
                     {"blas", "cublaslt"},
                     {"cudnn", "cudnn"},
                     {"depthwise", "depthwise_tiled"},
                     {"int8 gathered_tiles", "int8_mma_strided"},
                     {"int8 narrow", "int8_dp4a"},
                     {"int8 streamed", "int8_sm90"},
                     {"patches", "patchify_gemm"},
                     {"pointwise", "pointwise_gemm"},
                     {"sliding", "depthwise_nhwc"},
                     {"streamed", "igemm_sm90"},
                     {"thin", "igemm_small_filter"},
                     {"unfolded", "im2col_gemm"},
                     {"wide", "igemm_sm90"},
                     {"wide_stride", "depthwise_large_stride"},
                     {"windows", "im2col_gemm"},
                     {"winograd", "winograd"}});
}

}  // namespace
}  // namespace phi::testing
