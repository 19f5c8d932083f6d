// A channel norm's activation and its slope, on a thread's pack.
#pragma once

#include "phi/kernels/common/elementwise/unary_grad_functors.h"
#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/arch/quick_sigmoid.cuh"

namespace phi::inline v1::gpu {

// Only the commonest activations are inlined, since each kernel holds those many times.
template <class Values>
__device__ __noinline__ Values Activated(Activation activation, double slope, Values values) {
  using Real = std::remove_cvref_t<decltype(values[0])>;
  functors::VisitActivation(activation, static_cast<Real>(slope), [&](auto activate) {
#pragma unroll
    for (Real& value : values.elements) value = activate(value);
  });
  return values;
}

template <class Real, int kWidth>
__device__ __noinline__ Pack<Real, kWidth> ThroughActivation(Activation activation, double slope,
                                                             bool from_output,
                                                             Pack<Real, kWidth> at,
                                                             Pack<Real, kWidth> grads) {
  functors::VisitActivationGrad(activation, static_cast<Real>(slope), from_output,
                                [&](auto differentiate) {
#pragma unroll
                                  for (int i = 0; i < kWidth; ++i)
                                    grads[i] = differentiate(at[i], grads[i]);
                                });
  return grads;
}

template <class Real, int kWidth>
__device__ __forceinline__ void Activate(const ChannelNorm& norm, Pack<Real, kWidth>& values) {
  const auto each = [&](auto activate) {
#pragma unroll
    for (Real& value : values.elements) value = activate(value);
  };
  if (norm.activation == Activation::kIdentity) return;
  if (norm.activation == Activation::kRelu)
    return each([](Real x) { return functors::Relu::Apply(x); });
  if constexpr (std::same_as<Real, float> && kWidth > 1) {
    if (norm.activation == Activation::kRelu6)
      return each([](Real x) { return functors::Relu6::Apply(x); });
    if (norm.activation == Activation::kSilu)
      return each([](float x) { return QuickSigmoid(x, x); });
  }
  values = Activated(norm.activation, norm.leaky_slope, values);
}

template <class Real, int kWidth>
__device__ __forceinline__ void ApplySlope(const ChannelNorm& norm, const Pack<Real, kWidth>& at,
                                           Pack<Real, kWidth>& grads) {
  const auto each = [&](auto differentiate) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) grads[i] = differentiate(at[i], grads[i]);
  };
  if (norm.activation == Activation::kRelu)
    return each([](Real x, Real grad) { return functors::ReluGrad::Apply(x, grad); });
  if constexpr (std::same_as<Real, float> && kWidth > 1) {
    if (norm.activation == Activation::kRelu6)
      return each([](Real x, Real grad) { return functors::Relu6Grad::Apply(x, grad); });
    if (norm.activation == Activation::kSilu) {
      return each([](float x, float grad) {
        const float gate = QuickSigmoid(1, x);
        return grad * (gate + gate * (1 - gate) * x);
      });
    }
  }
  grads = ThroughActivation(norm.activation, norm.leaky_slope, norm.slope_from_output, at, grads);
}

}  // namespace phi::inline v1::gpu
