#pragma once

#include <numbers>

#include "phi/kernels/common/numeric/math.h"

namespace phi::inline v1::gpu {

/// weight / (1 + exp(-x)) in two special-function instructions. It errs far less than a sum does.
__device__ __forceinline__ float QuickSigmoid(float weight, float x) {
  return __fdividef(weight, 1 + Math<float>::Exp2(-std::numbers::log2e_v<float> * x));
}

}  // namespace phi::inline v1::gpu
