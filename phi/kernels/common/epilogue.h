// What follows the sums of every convolution and matrix product.
#pragma once

#include "phi/core/activation.h"
#include "phi/core/kernel.h"
#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1 {

/// result = activation(sum + bias[channel] + residual). The residual may be the result itself, and
/// its layout is in the problem, beside the result's.
struct Epilogue {
  /// Of an op with the attributes `activation` and `fuse_alpha`.
  static Epilogue Of(const Problem& problem, const TensorMeta& bias, const TensorMeta& residual) {
    return {.has_bias = bias.is_tensor(),
            .has_residual = residual.is_tensor(),
            .activation = ParseActivation(problem.attributes.at("activation").name()),
            .slope = problem.attributes.at("fuse_alpha").number().real(),
            .bias_stride = bias.rank() == 1 && bias.shape[0] > 1 ? bias.strides[0] : 0};
  }

  PHI_INLINE bool empty() const {
    return !has_bias && !has_residual && activation == Activation::kIdentity;
  }

  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::kIdentity;
  /// Of a leaky relu.
  double slope = 0;
  std::int64_t bias_stride = 0;

  // Null in a problem, and bound for each run.
  const void* bias = nullptr;
  const void* residual = nullptr;
  /// Where a kernel reports that some results must be computed again.
  std::uint64_t* alarm = nullptr;
};

}  // namespace phi::inline v1
