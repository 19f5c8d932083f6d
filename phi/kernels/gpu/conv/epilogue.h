#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1::gpu {

/// A ConvEpilogue with its pointers, as a kernel parameter.
struct Epilogue {
  Epilogue() = default;
  Epilogue(const ConvEpilogue& epilogue, const ConvArgs& args)
      : bias(args.bias),
        residual(args.residual),
        alarm(args.alarm),
        bias_stride(epilogue.bias_stride.value_or(0)),
        slope(epilogue.slope),
        activation(epilogue.activation) {}

  PHI_INLINE bool empty() const {
    return bias == nullptr && residual == nullptr && activation == Activation::kIdentity;
  }

  const void* bias = nullptr;
  const void* residual = nullptr;
  /// See nan_repair.h.
  std::uint64_t* alarm = nullptr;
  std::int64_t bias_stride = 0;
  double slope = 0;
  Activation activation = Activation::kIdentity;
};

}  // namespace phi::inline v1::gpu
