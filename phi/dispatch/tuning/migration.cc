#include "phi/dispatch/tuning/migration.h"

#include <algorithm>

namespace phi::inline v1 {
namespace {

enum Family : std::uint8_t { kCpuFloat, kCpuInt8, kGpuFloat, kGpuInt8 };

// Format 1 used some names in two families, for different kernels.
struct Renaming {
  Family family;
  std::string_view in_format_1;
  std::string_view in_format_2;
};

constexpr auto kRenamings = std::to_array<Renaming>({
    {kCpuFloat, "blocked", "gemm"},
    {kCpuFloat, "columnwise", "depthwise_nhwc"},
    {kCpuFloat, "lanewise", "depthwise_packed"},
    {kCpuFloat, "loop_nest", "fallback"},
    {kCpuFloat, "pointwise", "pointwise_nchw"},
    {kCpuFloat, "tap_products", "gemm_col2im"},
    {kCpuFloat, "unfolded", "im2col_filter_grad"},
    {kCpuFloat, "vector_groups", "grouped_filter_grad"},
    {kCpuInt8, "depthwise", "int8_depthwise"},
    {kCpuInt8, "loop_nest", "fallback"},
    {kCpuInt8, "pairs", "int8_madd"},
    {kCpuInt8, "vnni", "int8_vnni"},
    {kGpuFloat, "banded", "depthwise_toeplitz"},
    {kGpuFloat, "blas", "cublaslt"},
    {kGpuFloat, "depthwise", "depthwise_tiled"},
    {kGpuFloat, "general", "fallback"},
    {kGpuFloat, "general_gemm", "fallback"},
    {kGpuFloat, "patches", "patchify_gemm"},
    {kGpuFloat, "plain_depthwise", "depthwise_direct"},
    {kGpuFloat, "pointwise", "pointwise_gemm"},
    {kGpuFloat, "resident", "igemm_small_filter"},
    {kGpuFloat, "sliding", "depthwise_nhwc"},
    {kGpuFloat, "streamed", "igemm_sm90"},
    {kGpuFloat, "thin", "igemm_small_filter"},
    {kGpuFloat, "unfolded", "im2col_gemm"},
    {kGpuFloat, "wide", "igemm_sm90"},
    {kGpuFloat, "wide_stride", "depthwise_large_stride"},
    {kGpuFloat, "windows", "im2col_gemm"},
    {kGpuInt8, "gathered_tiles", "int8_mma_strided"},
    {kGpuInt8, "general", "fallback"},
    {kGpuInt8, "narrow", "int8_dp4a"},
    {kGpuInt8, "streamed", "int8_sm90"},
    {kGpuInt8, "tiles", "int8_mma"},
});

std::string KernelInFormat2(std::string_view problem, std::string kernel) {
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  // Other ops' candidates are a plug-in's, and keep their names.
  const std::string_view op = problem.substr(0, problem.find(' '));
  if (!has(op, "conv") && !has(op, "matmul")) return kernel;
  const bool is_int8 = has(problem, "=int8[");
  const Family family = has(problem, " device=cpu ") ? (is_int8 ? kCpuInt8 : kCpuFloat)
                                                     : (is_int8 ? kGpuInt8 : kGpuFloat);
  const std::string candidate = kernel.substr(0, kernel.find(':'));
  const auto* renaming = std::ranges::find_if(kRenamings, [&](const Renaming& each) {
    return each.family == family && each.in_format_1 == candidate;
  });
  return renaming == kRenamings.end() ? kernel
                                      : kernel.replace(0, candidate.size(), renaming->in_format_2);
}

// A key lists every attribute, and matmul has gained two.
std::string ProblemInFormat2(std::string problem) {
  if (const std::size_t at = problem.find(" transpose_x=");
      problem.starts_with("matmul ") && at != std::string::npos)
    problem.insert(at, " activation=identity fuse_alpha=0.0");
  return problem;
}

}  // namespace

TuningEntries Migrated(TuningEntries entries, int format) {
  if (format == kTuningFormat) return entries;
  TuningEntries migrated;
  for (const auto& [environment, section] : entries) {
    std::map<std::string, std::string>& renamed = migrated[environment];
    for (const auto& [problem, kernel] : section)
      renamed[ProblemInFormat2(problem)] = KernelInFormat2(problem, kernel);
  }
  return migrated;
}

}  // namespace phi::inline v1
