// Typed functions for the batch, group, instance, layer and RMS norms.
#pragma once

#include "phi/api/call.h"
#include "phi/core/activation.h"

namespace phi::inline v1 {

/// What a norm gives its gradient. Undefined tensors are allocated, and defined ones are written.
struct SavedStatistics {
  /// The RMS norm has none.
  Tensor mean = {};
  /// The variance of a group or layer norm, and 1 / sqrt(variance + epsilon) of the others.
  Tensor variance = {};
};

/// Pointers are taken as Call takes them. A parameter that was not given has no gradient.
struct NormGradients {
  Tensor* x = nullptr;
  Tensor* scale = nullptr;
  Tensor* bias = nullptr;
  /// Of a batch norm's residual. That of a group norm is the same as x's.
  Tensor* residual = nullptr;
};

/// out = activation(norm(x) * scale + bias + residual).
struct BatchNormOptions {
  Tensor scale = {};
  Tensor bias = {};
  /// Training updates them in place, and inference reads them.
  Tensor running_mean = {};
  Tensor running_variance = {};
  bool is_test = false;
  /// The share of the running statistics that is kept.
  double momentum = 0.9;
  double epsilon = 1e-5;
  /// The running variance divides by one less than the count, as PyTorch's does.
  bool unbiased_variance = false;
  Tensor residual = {};
  Activation activation = Activation::kIdentity;
  /// Of a leaky relu.
  double negative_slope = 0;
  std::string_view data_format = "NCHW";
};

PHI_API void BatchNorm(Context& context, const Tensor& x, const BatchNormOptions& options,
                       Tensor* out, SavedStatistics* saved = nullptr);
PHI_API Tensor BatchNorm(Context& context, const Tensor& x, const BatchNormOptions& options,
                         SavedStatistics* saved = nullptr);
PHI_API void BatchNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                           const Tensor& out_grad, const BatchNormOptions& options,
                           const NormGradients& gradients);

/// `x` lists each layer's weights, which have the channels in dim 0, and then its norm's mean,
/// variance, scale and bias. Gives each layer's new weights and bias.
PHI_API std::vector<Tensor> FoldBatchNorms(Context& context, List<Tensor> x, DType dtype,
                                           double epsilon = 1e-5);

/// out = activation(norm(x + residual) * scale + bias).
struct GroupNormOptions {
  std::int64_t groups = 1;
  Tensor scale = {};
  Tensor bias = {};
  double epsilon = 1e-5;
  Tensor residual = {};
  Activation activation = Activation::kIdentity;
  double negative_slope = 0;
  std::string_view data_format = "NCHW";
};

PHI_API void GroupNorm(Context& context, const Tensor& x, const GroupNormOptions& options,
                       Tensor* out, SavedStatistics* saved = nullptr);
PHI_API Tensor GroupNorm(Context& context, const Tensor& x, const GroupNormOptions& options,
                         SavedStatistics* saved = nullptr);
PHI_API void GroupNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                           const Tensor& out_grad, const GroupNormOptions& options,
                           const NormGradients& gradients);

struct InstanceNormOptions {
  Tensor scale = {};
  Tensor bias = {};
  double epsilon = 1e-5;
  std::string_view data_format = "NCHW";
};

PHI_API void InstanceNorm(Context& context, const Tensor& x, const InstanceNormOptions& options,
                          Tensor* out, SavedStatistics* saved = nullptr);
PHI_API Tensor InstanceNorm(Context& context, const Tensor& x, const InstanceNormOptions& options,
                            SavedStatistics* saved = nullptr);
PHI_API void InstanceNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                              const Tensor& out_grad, const InstanceNormOptions& options,
                              const NormGradients& gradients);

struct RowNormOptions {
  Tensor scale = {};
  /// The RMS norm takes none.
  Tensor bias = {};
  double epsilon = 1e-5;
  /// The dims from this one on make up a row.
  int begin_norm_axis = -1;
};

PHI_API void LayerNorm(Context& context, const Tensor& x, const RowNormOptions& options,
                       Tensor* out, SavedStatistics* saved = nullptr);
PHI_API Tensor LayerNorm(Context& context, const Tensor& x, const RowNormOptions& options,
                         SavedStatistics* saved = nullptr);
PHI_API void LayerNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                           const Tensor& out_grad, const RowNormOptions& options,
                           const NormGradients& gradients);

/// The layer norm of float32 x plus `residual`, which may be undefined. The float32 sum goes to
/// `residual_out`, and both `residual` and `out` have the 16-bit `dtype`.
PHI_API void MixedLayerNorm(Context& context, const Tensor& x, const Tensor& residual, DType dtype,
                            const RowNormOptions& options, Tensor* out, Tensor* residual_out,
                            SavedStatistics* saved = nullptr);
/// `residual_out_grad` may be undefined.
PHI_API void MixedLayerNormGrad(Context& context, const Tensor& residual_out,
                                const SavedStatistics& saved, const Tensor& out_grad,
                                const Tensor& residual_out_grad, const RowNormOptions& options,
                                const NormGradients& gradients);

PHI_API void RmsNorm(Context& context, const Tensor& x, const RowNormOptions& options, Tensor* out,
                     SavedStatistics* saved = nullptr);
PHI_API Tensor RmsNorm(Context& context, const Tensor& x, const RowNormOptions& options,
                       SavedStatistics* saved = nullptr);
PHI_API void RmsNormGrad(Context& context, const Tensor& x, const SavedStatistics& saved,
                         const Tensor& out_grad, const RowNormOptions& options,
                         const NormGradients& gradients);

}  // namespace phi::inline v1
