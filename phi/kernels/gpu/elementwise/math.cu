#include "phi/kernels/common/elementwise/activation_functors.h"
#include "phi/kernels/common/elementwise/math_functors.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {

void RegisterMathKernels(Registry& registry) {
  functors::ListMathOps(EntryRegistrar{registry});
  functors::ListActivationOps(EntryRegistrar{registry});
}

}  // namespace phi::inline v1::gpu
