// Programmatic dependent launch (PDL) for a kernel that may run alongside the one of ours before
// it, with which it shares no memory. It starts only once that one has waited for all earlier work.
#pragma once

#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

__device__ __forceinline__ void AwaitPriorKernelsUnless(bool alongside) {
  alongside ? LetNextKernelStart() : AwaitPriorKernels();
}

/// The next kernel waits only for this one, which must therefore end last.
__device__ __forceinline__ void OutlastPriorKernelIf(bool alongside) {
  if (alongside && blockIdx.x == gridDim.x - 1) AwaitPriorKernels();
}

}  // namespace phi::inline v1::gpu
