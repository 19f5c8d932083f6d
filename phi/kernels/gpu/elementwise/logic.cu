#include "phi/kernels/common/elementwise/logic_functors.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {

void RegisterLogicKernels(Registry& registry) { functors::ListLogicOps(EntryRegistrar{registry}); }

}  // namespace phi::inline v1::gpu
