// Bias, residual and activation, for the kernels that compute a convolution's result.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/gpu/arch/pack.cuh"

namespace phi::inline v1::gpu {

template <class Real, int kSize>
__device__ __forceinline__ void Activate(const Epilogue& epilogue, Pack<Real, kSize>& values) {
  if (epilogue.activation == Activation::kIdentity) return;
  if (epilogue.activation == Activation::kRelu || epilogue.activation == Activation::kRelu6) {
    const Real high = epilogue.activation == Activation::kRelu6 ? 6 : INFINITY;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = functors::Clip::Apply(values[i], Real{0}, high);
    return;
  }
  // A loop over a copy, so that a kernel does not hold every activation once for every register.
  Pack<Real, kSize> copy = values;
  functors::VisitActivation(epilogue.activation, static_cast<Real>(epilogue.slope),
                            [&](auto activate) {
#pragma unroll 1
                              for (int i = 0; i < kSize; ++i) copy[i] = activate(copy[i]);
                            });
  values = copy;
}

template <class T>
__device__ __forceinline__ ComputeType<T> BiasOf(const Epilogue& epilogue, std::int64_t channel) {
  if (epilogue.bias == nullptr) return 0;
  return static_cast<ComputeType<T>>(
      static_cast<const T*>(epilogue.bias)[channel * epilogue.bias_stride]);
}

/// One result, from its sum.
template <class T>
__device__ __forceinline__ T Finish(const Epilogue& epilogue, ComputeType<T> sum,
                                    std::int64_t channel, std::int64_t residual_offset) {
  Pack<ComputeType<T>, 1> value = {sum + BiasOf<T>(epilogue, channel)};
  if (epilogue.residual != nullptr)
    value[0] +=
        static_cast<ComputeType<T>>(static_cast<const T*>(epilogue.residual)[residual_offset]);
  Activate(epilogue, value);
  return Convert<T>(value[0]);
}

}  // namespace phi::inline v1::gpu
