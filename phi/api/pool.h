// Typed functions for pooling. The rank of x picks the op of 1, 2 or 3 dims.
#pragma once

#include "phi/api/call.h"
#include "phi/core/activation.h"

namespace phi::inline v1 {

/// A list with one value serves every axis.
struct PoolOptions {
  /// If `adaptive`, the size of the output.
  Dims kernel_size = {};
  Dims strides = {1};
  Dims paddings = {0};
  Dims dilations = {1};
  bool ceil_mode = false;
  /// An average does not count the padding.
  bool exclusive = true;
  bool global_pooling = false;
  bool adaptive = false;
  std::string_view padding_algorithm = "EXPLICIT";
  std::string_view data_format = "NCHW";
};

class PHI_API PoolFunction {
 public:
  constexpr explicit PoolFunction(std::string_view type) : type_(type) {}

  void operator()(Context& context, const Tensor& x, const PoolOptions& options, Tensor* out) const;
  Tensor operator()(Context& context, const Tensor& x, const PoolOptions& options) const;
  void Grad(Context& context, const Tensor& x, const Tensor& out_grad, const PoolOptions& options,
            Tensor* x_grad) const;

 private:
  std::string_view type_;
};

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.
inline constexpr PoolFunction MaxPool{"max"};
inline constexpr PoolFunction AveragePool{"avg"};
// NOLINTEND(readability-identifier-naming)

/// `mask` is int32, and holds each maximum's row-major place within its channel's image.
PHI_API void MaxPoolWithIndex(Context& context, const Tensor& x, const PoolOptions& options,
                              Tensor* out, Tensor* mask);
PHI_API void MaxPoolWithIndexGrad(Context& context, const Tensor& x, const Tensor& mask,
                                  const Tensor& out_grad, const PoolOptions& options,
                                  Tensor* x_grad);

struct SqueezeExciteOptions {
  Tensor squeeze_bias = {};
  Tensor excite_bias = {};
  /// Of the hidden units.
  Activation activation = Activation::kRelu;
  double negative_slope = 0;
  /// Or "hardsigmoid", which takes the slope and the offset.
  std::string_view gate = "sigmoid";
  double slope = 0.2;
  double offset = 0.5;
  std::string_view data_format = "NCHW";
};

/// `squeeze_weight` is [hidden units, channels], and `excite_weight` is [channels, hidden units].
PHI_API void SqueezeExcite(Context& context, const Tensor& x, const Tensor& squeeze_weight,
                           const Tensor& excite_weight, const SqueezeExciteOptions& options,
                           Tensor* out);

}  // namespace phi::inline v1
