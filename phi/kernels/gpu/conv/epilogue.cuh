// Bias, residual and activation, for the kernels that compute a convolution's result.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/arch/quick_sigmoid.cuh"

namespace phi::inline v1::gpu {

/// These keep a NaN. In float32 they are one instruction, where a comparison and a choice are two.
__device__ __forceinline__ float AtLeast(float x, float low) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(low));
  return x;
}
__device__ __forceinline__ float AtMost(float x, float high) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(high));
  return x;
}
__device__ __forceinline__ double AtLeast(double x, double low) { return x < low ? low : x; }
__device__ __forceinline__ double AtMost(double x, double high) { return x > high ? high : x; }

/// The values from `count` on may be left as they are.
template <class Real, int kSize>
__device__ __forceinline__ void Activate(const Epilogue& epilogue, Pack<Real, kSize>& values,
                                         int count = kSize) {
  constexpr int kRun = 16;
  constexpr int kMostInlined = 8;
  const Activation activation = epilogue.activation;
  const auto in_registers = [&](auto activate) {
#pragma unroll
    for (int first = 0; first < kSize; first += kRun) {
      if (first >= count) continue;
#pragma unroll
      for (int i = first; i < std::min(first + kRun, kSize); ++i) values[i] = activate(values[i]);
    }
  };
  if (activation == Activation::kIdentity) return;
  if (activation == Activation::kRelu || activation == Activation::kRelu6) {
    in_registers([](Real x) { return AtLeast(x, Real{0}); });
    if (activation == Activation::kRelu6) in_registers([](Real x) { return AtMost(x, Real{6}); });
    return;
  }
  if constexpr (std::same_as<Real, float>) {
    if (activation == Activation::kSilu)
      return in_registers([](float x) { return QuickSigmoid(x, x); });
    if (kSize <= kMostInlined && activation == Activation::kSigmoid)
      return in_registers([](float x) { return QuickSigmoid(1, x); });
    if (activation == Activation::kHardswish)
      return in_registers([](float x) { return functors::Hardswish::Apply(x); });
    if (activation == Activation::kGelu)
      return in_registers([](float x) { return functors::Gelu::Apply(x); });
    if (activation == Activation::kLeakyRelu) {
      const auto slope = static_cast<float>(epilogue.slope);
      return in_registers([=](float x) { return functors::LeakyRelu::Apply(x, slope); });
    }
  }
  // The rare ones loop over a copy, so that a kernel does not hold them once for every register.
  Pack<Real, kSize> copy = values;
  const auto in_memory = [&](auto activate) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) copy[i] = activate(copy[i]);
  };
  if constexpr (std::same_as<Real, float>) {
    in_memory([=](float x) {
      return activation == Activation::kTanh ? functors::Tanh::Apply(x) : QuickSigmoid(1, x);
    });
  } else {
    functors::VisitActivation(activation, epilogue.slope, in_memory);
  }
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
