#include "phi/kernels/cpu/register.h"
#include "phi/kernels/common/reduce/reduction.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {

void RegisterReduceKernels(Registry& registry) {
  const KernelFactory make = CallForIsa<&Routines::reduction>;
  AddCandidates(registry, Backend::kCpu, "rows", kReductionOps, kOrderedDTypes, make);
  AddCandidates(registry, Backend::kCpu, "rows", {"mean", "abs_max"}, kFloatDTypes, make);
}

}  // namespace phi::inline v1::cpu
