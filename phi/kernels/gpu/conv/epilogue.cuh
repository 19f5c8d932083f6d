// Bias, residual and activation, for the kernels that compute a convolution's result.
#pragma once

#include "phi/kernels/funcs/unary_functors.h"
#include "phi/kernels/gpu/conv/epilogue.h"
#include "phi/kernels/gpu/pack.cuh"

namespace phi::inline v1::gpu {

// Out of line, so that a kernel's size does not grow with every activation for every register.
template <class Real>
__device__ __noinline__ Real ActivateSlowly(Activation activation, Real slope, Real value) {
  functors::VisitActivation(activation, slope, [&](auto activate) { value = activate(value); });
  return value;
}

template <class Real, int kSize>
__device__ __forceinline__ void Activate(const Epilogue& epilogue, Pack<Real, kSize>& values) {
  if (epilogue.activation == Activation::kIdentity) return;
  if (epilogue.activation == Activation::kRelu) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = functors::Relu::Apply(values[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      values[i] = ActivateSlowly(epilogue.activation, static_cast<Real>(epilogue.slope), values[i]);
  }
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
