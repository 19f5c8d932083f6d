#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {

void RegisterUnaryKernels(Registry& registry) {
  functors::ListUnaryOps(EntryRegistrar{registry});
  functors::ListUnaryGradOps(EntryRegistrar{registry});
}

}  // namespace phi::inline v1::gpu
