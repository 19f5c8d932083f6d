#include "phi/kernels/cpu/register.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {

void RegisterReduceKernels(Registry& registry) {
  AddRowCandidate(registry, Backend::kCpu, "abs_max", CallForIsa<&Routines::abs_max>);
}

}  // namespace phi::inline v1::cpu
