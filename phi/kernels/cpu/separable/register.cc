#include "phi/kernels/cpu/register.h"
#include "phi/kernels/common/window/separable.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {

void RegisterSeparableKernels(Registry& registry) {
  AddCandidates(registry, Backend::kCpu, "separable", SeparableOps(), kFloatDTypes,
                CallForIsa<&Routines::separable>);
}

}  // namespace phi::inline v1::cpu
