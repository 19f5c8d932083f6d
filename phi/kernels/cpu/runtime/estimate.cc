#include "phi/kernels/cpu/runtime/estimate.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {

double FarCycles(std::int64_t bytes) {
  constexpr double kBytesPerCycle = 8;
  return bytes > CoreCacheBytes() / 2 ? Times(bytes) / kBytesPerCycle : 0;
}

Estimate EstimateOf(double cycles, std::int64_t items, int tasks, double packing_cycles) {
  constexpr double kSecondsPerCycle = 1 / 3e9;
  constexpr double kStartCycles = 1000;
  const double share = Times(CeilDiv(items, tasks)) / Times(items);
  const double packing = packing_cycles / tasks * kSecondsPerCycle;
  return {(cycles * share + kStartCycles) * kSecondsPerCycle + packing, packing};
}

}  // namespace phi::inline v1::cpu
