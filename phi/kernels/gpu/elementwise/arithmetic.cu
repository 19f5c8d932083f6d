#include "phi/kernels/common/elementwise/arithmetic_functors.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {

void RegisterArithmeticKernels(Registry& registry) {
  functors::ListArithmeticOps(EntryRegistrar{registry});
}

}  // namespace phi::inline v1::gpu
