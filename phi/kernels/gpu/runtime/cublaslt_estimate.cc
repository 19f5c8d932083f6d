#include "phi/kernels/gpu/runtime/cublaslt_estimate.h"

#include <cmath>
#include <numeric>

#include "phi/kernels/gpu/runtime/estimate.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

std::int64_t PitchOf(const MatrixStrides& strides) { return std::max(strides.row, strides.column); }

std::int64_t ResultSizeOf(const GemmProblem& problem) {
  return SizeOf(problem.keeps_sums ? ComputeDType(problem.dtype) : problem.dtype);
}

std::int64_t AlignmentOf(const GemmProblem& problem) {
  std::int64_t alignment = problem.alignment;
  for (const MatrixStrides& strides : {problem.a, problem.b, problem.c})
    alignment =
        std::gcd(alignment, std::gcd(PitchOf(strides), strides.batch) * SizeOf(problem.dtype));
  return alignment;
}

double BytesOf(const GemmProblem& problem) {
  const auto copies = [&](const MatrixStrides& strides) {
    return strides.batch > 0 ? problem.batch : 1;
  };
  return Times(SizeOf(problem.dtype), problem.depth) *
             (Times(copies(problem.a), problem.rows) + Times(copies(problem.b), problem.columns)) +
         Times(ResultSizeOf(problem), problem.batch, problem.rows, problem.columns,
               problem.epilogue.has_residual ? 2 : 1);
}

// What a byte costs between L2 and a multiprocessor, where rows straddle cache lines or sectors.
double Straddling(std::int64_t pitch_bytes) {
  const std::int64_t alignment = std::gcd<std::int64_t>(pitch_bytes, 128);
  return 1 + 1.28 * (1 - Times(alignment) / 128) + (alignment < 32 ? 1.12 : 0);
}

}  // namespace

// Tensor cores run older, slower kernels where rows are not whole vectors.
double LibrarySeconds(const GemmProblem& problem, bool allow_tf32) {
  // The seconds to start, and how many times the least time its memory and its products take.
  struct Family {
    double start;
    double memory;
    double products;
  };
  const std::int64_t size = SizeOf(problem.dtype);
  const std::int64_t alignment = AlignmentOf(problem);
  const bool is_tf32 = problem.dtype == DType::kFloat32 && allow_tf32;
  const Family family = !IsHalf(problem.dtype) && !is_tf32 ? Family{6e-6, 1.35, 1.3}
                        : alignment == size                ? Family{5.5e-6, 2.1, 10}
                        : alignment < 16                   ? Family{4.3e-6, 2, 5.2}
                        : is_tf32                          ? Family{5e-6, 1.1, 2.6}
                                                           : Family{2.3e-6, 1.05, 1.3};
  const Speeds speeds = Speeds::Current();
  const auto [batch, rows, columns, depth] =
      std::tie(problem.batch, problem.rows, problem.columns, problem.depth);
  const double bytes = BytesOf(problem);
  const double flops = Times(2, batch, RoundUp(rows, 64), RoundUp(columns, 32), RoundUp(depth, 16));
  const bool splits = Times(batch, CeilDiv(rows, 64), CeilDiv(columns, 64)) < speeds.processors &&
                      Times(depth) > kLongestSum;
  return family.start + (splits ? speeds.PassSeconds(0) : 0) +
         Overlapped(
             Overlapped(family.memory * bytes / speeds.bytes_per_second,
                        family.products * flops / speeds.FlopsPerSecond(problem.dtype, allow_tf32)),
             speeds.SumSeconds(Times(depth)));
}

bool HasTiledEstimate(const GemmProblem& problem) {
  return IsHalf(problem.dtype) && AlignmentOf(problem) >= 16 &&
         CurrentDeviceLimits().architecture == 90;
}

// The kernels are persistent, and a step takes 64 terms through a ring that fills shared memory.
double TiledSeconds(const GemmProblem& problem, const GemmTiling& tiling) {
  constexpr int kStepTerms = 64;
  constexpr double kLineBytes = 128;
  constexpr double kRingBytes = 200e3;
  constexpr double kCopyLatency = 1830;
  constexpr double kL2BytesPerCycle = 64;
  constexpr double kStoredBytesPerCycle = 40;
  const Speeds speeds = Speeds::Current();
  const auto [tile, cluster, splits] = tiling;
  const std::int64_t down = CeilDiv(problem.rows, tile[0]);
  const std::int64_t across = CeilDiv(problem.columns, tile[1]);
  const double rows = Times(problem.rows) / Times(down);
  const double columns = Times(problem.columns) / Times(across);
  const double blocks =
      Times(RoundUp(down, cluster[0]), RoundUp(across, cluster[1]), problem.batch, splits);
  const int joined = cluster[0] * cluster[1];
  const double places =
      std::max(ProcessorsForClusters(speeds.processors, joined) / joined, 1) * joined;
  const double waves = std::ceil(blocks / places);

  // A cluster's blocks share their loads.
  const double loads = kLineBytes * (rows * Straddling(2 * PitchOf(problem.a)) / cluster[1] +
                                     columns * Straddling(2 * PitchOf(problem.b)) / cluster[0]);
  const double busy = std::min(blocks / waves / speeds.processors, 1.0);
  const double stages = std::max(std::floor(kRingBytes / kLineBytes / (tile[0] + tile[1])), 2.0);
  const double step =
      45 +
      Overlapped(Overlapped(0.93 * Times(2, tile[0], tile[1], kStepTerms) / speeds.tensor_flops,
                            kCopyLatency / (stages - 1)),
                 loads * busy / kL2BytesPerCycle);
  const double stores = Times(rows, columns, ResultSizeOf(problem)) *
                        Straddling(ResultSizeOf(problem) * PitchOf(problem.c)) /
                        kStoredBytesPerCycle;
  const double steps = Times(CeilDiv(CeilDiv(problem.depth, kStepTerms), splits));
  // A wave that is not full runs somewhat faster.
  const double cycles = (0.72 * waves + 0.28 * blocks / places) * (440 + steps * step + stores);
  const double partial_bytes = Times(4, splits, problem.batch, problem.rows, problem.columns);
  return 2.3e-6 +
         Overlapped(cycles / speeds.cycles_per_second,
                    1.02 * BytesOf(problem) / speeds.bytes_per_second) +
         (splits > 1 ? 1.4e-6 + 1.2 * partial_bytes / speeds.bytes_per_second : 0);
}

}  // namespace phi::inline v1::gpu
