// Typed functions for the convolutions. Output pointers are taken as Call takes them.
#pragma once

#include <string>
#include <string_view>

#include "phi/core/activation.h"
#include "phi/core/context.h"

namespace phi::inline v1 {

/// The ops' attributes. A list of one value stands for all axes.
struct ConvOptions {
  Dims strides = {1};
  /// One value for each axis, or a (before, after) pair for each.
  Dims paddings = {0};
  /// "EXPLICIT", "SAME" or "VALID".
  std::string padding_algorithm = "EXPLICIT";
  Dims dilations = {1};
  std::int64_t groups = 1;
  /// "NCHW" or "NHWC", whatever the rank.
  std::string data_format = "NCHW";
  /// For transposed convolutions only.
  Dims output_padding = {};
  Dims output_size = {};
};

/// out = activation(convolution + bias + residual). The residual may be `out` itself.
struct ConvFusion {
  Tensor bias = {};
  Tensor residual = {};
  Activation activation = Activation::kIdentity;
  /// The slope of Activation::kLeakyRelu below zero.
  double negative_slope = 0;
};

/// A convolution, with its fused form and its gradients.
class PHI_API ConvFunction {
 public:
  constexpr explicit ConvFunction(std::string_view op) : op_(op) {}

  void operator()(Context& context, const Tensor& input, const Tensor& filter,
                  const ConvOptions& options, Tensor* out) const;
  Tensor operator()(Context& context, const Tensor& input, const Tensor& filter,
                    const ConvOptions& options = {}) const;

  void Fused(Context& context, const Tensor& input, const Tensor& filter, const ConvFusion& fusion,
             const ConvOptions& options, Tensor* out) const;
  Tensor Fused(Context& context, const Tensor& input, const Tensor& filter,
               const ConvFusion& fusion, const ConvOptions& options = {}) const;

  /// Null leaves a gradient out.
  void Grad(Context& context, const Tensor& input, const Tensor& filter, const Tensor& out_grad,
            const ConvOptions& options, Tensor* input_grad, Tensor* filter_grad) const;

  /// The gradients of Grad. Either of `grad_input_grad` and `grad_filter_grad` may be undefined.
  void DoubleGrad(Context& context, const Tensor& input, const Tensor& filter,
                  const Tensor& grad_out, const Tensor& grad_input_grad,
                  const Tensor& grad_filter_grad, const ConvOptions& options, Tensor* input_grad,
                  Tensor* filter_grad, Tensor* grad_out_grad) const;

 private:
  std::string_view op_;
};

// NOLINTBEGIN(readability-identifier-naming): these are called as functions.
inline constexpr ConvFunction Conv1d{"conv1d"};
inline constexpr ConvFunction Conv2d{"conv2d"};
inline constexpr ConvFunction Conv3d{"conv3d"};
inline constexpr ConvFunction DepthwiseConv2d{"depthwise_conv2d"};
inline constexpr ConvFunction Conv1dTranspose{"conv1d_transpose"};
inline constexpr ConvFunction Conv2dTranspose{"conv2d_transpose"};
inline constexpr ConvFunction Conv3dTranspose{"conv3d_transpose"};
inline constexpr ConvFunction DepthwiseConv2dTranspose{"depthwise_conv2d_transpose"};
// NOLINTEND(readability-identifier-naming)

}  // namespace phi::inline v1
