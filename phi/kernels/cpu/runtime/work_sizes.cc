#include "phi/kernels/cpu/runtime/work_sizes.h"

#include <unistd.h>

#include "phi/core/arithmetic.h"
#include "phi/core/cpu_features.h"

namespace phi::inline v1::cpu {

std::int64_t CoreCacheBytes() {
  static const std::int64_t kBytes =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  return kBytes;
}

int TasksFor(double products, double moves, int threads) {
  constexpr double kProductsPerTask = 1 << 18;
  // Moving an element costs about as much as this many products.
  constexpr double kMoveCost = 16;
  return static_cast<int>(
      std::clamp<double>((products + kMoveCost * moves) / kProductsPerTask, 1, threads));
}

int TasksFor(const ConvProblem& problem, int threads) {
  const auto elements = [](const ConvTensor& tensor) {
    return static_cast<double>(tensor.elements());
  };
  const double products = elements(problem.output) * elements(problem.filter) /
                          static_cast<double>(problem.shape.out_channels);
  return TasksFor(products,
                  elements(problem.input) + elements(problem.filter) + elements(problem.output),
                  threads);
}

bool IsWorthStreaming(const ConvProblem& problem, int tasks) {
  // Skylake's server cores stream more slowly than they store. VBMI came with their successors.
  if (!DetectedFeatures().Has(CpuFeature::kAvx512Vbmi)) return false;
  // So much stays where the next op reads it quickly. Each eight Zen cores share 32 MiB.
  const std::int64_t kept = DetectedFeatures().Has(CpuFeature::kZen)
                                ? CeilDiv(tasks, 8) * (std::int64_t{32} << 20)
                                : std::max<std::int64_t>(4, 2 * tasks) * CoreCacheBytes() * 3 / 4;
  return problem.dtype == DType::kFloat32 &&
         problem.result().elements() * SizeOf(problem.dtype) > kept;
}

bool SharesEvenly(std::int64_t items, int tasks) {
  return RoundUp(items, tasks) - items <= items / 15;
}

}  // namespace phi::inline v1::cpu
