// Typed functions for int8. In the symmetric ones, a scale is the magnitude that 127 stands for, as
// AbsMax measures it. In the affine and QLinear ones it is one step, as in ONNX.
#pragma once

#include "phi/api/conv.h"
#include "phi/api/matmul.h"

namespace phi::inline v1 {

/// Paddle's round types 0 and 1.
enum class Rounding : std::uint8_t { kTiesToEven, kTiesAway };

struct QuantizeOptions {
  /// The dim that has a scale for each index. A scale of one value serves the whole tensor.
  int axis = 0;
  Rounding rounding = Rounding::kTiesToEven;
  /// What a value as large as its scale becomes.
  int qmax = 127;
};

PHI_API void QuantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                            const QuantizeOptions& options, Tensor* out);
PHI_API Tensor QuantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                              const QuantizeOptions& options = {});

/// The result has the scale's dtype.
PHI_API void DequantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                              const QuantizeOptions& options, Tensor* out);
PHI_API Tensor DequantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                                const QuantizeOptions& options = {});

/// The largest magnitude at each index of `axis`, or if that is negative in the whole tensor.
PHI_API void AbsMax(Context& context, const Tensor& x, int axis, Tensor* out);
PHI_API Tensor AbsMax(Context& context, const Tensor& x, int axis = -1);

/// AbsMax and QuantizeLinear of each row along the last dim, in one pass on a GPU. `scale` has the
/// other dims of `x`.
PHI_API void QuantizeRows(Context& context, const Tensor& x, Tensor* out, Tensor* scale,
                          Rounding rounding = Rounding::kTiesToEven);

/// out = activation(sum * input_scale * weight_scale / 127^2 + bias).
struct QuantizedEpilogue {
  /// One value, or one for each row of a product or each image of a convolution.
  Tensor input_scale = {};
  /// One value, or one for each column or output channel.
  Tensor weight_scale = {};
  Tensor bias = {};
  Activation activation = Activation::kIdentity;
  /// The slope of Activation::kLeakyRelu below zero.
  double negative_slope = 0;
  /// float32, float16 or bfloat16.
  DType out_dtype = DType::kFloat32;
  /// With it, the result is int8.
  Tensor out_scale = {};
  Rounding rounding = Rounding::kTiesToEven;
};

PHI_API void QuantizedMatmul(Context& context, const Tensor& x, const Tensor& y,
                             const QuantizedEpilogue& epilogue, const MatmulOptions& options,
                             Tensor* out);
PHI_API Tensor QuantizedMatmul(Context& context, const Tensor& x, const Tensor& y,
                               const QuantizedEpilogue& epilogue,
                               const MatmulOptions& options = {});

PHI_API void QuantizedConv2d(Context& context, const Tensor& input, const Tensor& filter,
                             const QuantizedEpilogue& epilogue, const ConvOptions& options,
                             Tensor* out);
PHI_API Tensor QuantizedConv2d(Context& context, const Tensor& input, const Tensor& filter,
                               const QuantizedEpilogue& epilogue, const ConvOptions& options = {});

/// A byte q stands for (q - zero_point) * scale. Each holds one value, or one for each index of
/// `axis`. The zero point has the bytes' dtype; with none, they are int8 when they are written.
struct Quantization {
  Tensor scale = {};
  Tensor zero_point = {};
  int axis = 0;
};

PHI_API void QuantizeAffine(Context& context, const Tensor& x, const Quantization& quantization,
                            Tensor* out);
PHI_API Tensor QuantizeAffine(Context& context, const Tensor& x, const Quantization& quantization);

/// The result has the scale's dtype.
PHI_API void DequantizeAffine(Context& context, const Tensor& x, const Quantization& quantization,
                              Tensor* out);
PHI_API Tensor DequantizeAffine(Context& context, const Tensor& x,
                                const Quantization& quantization);

/// out = activation(the product of the real numbers + bias). No `axis` is read: weights may differ
/// by column or output channel, and the input's scale by row or image.
struct QLinearEpilogue {
  Quantization input = {};
  Quantization weights = {};
  Tensor bias = {};
  Activation activation = Activation::kIdentity;
  /// The slope of Activation::kLeakyRelu below zero.
  double negative_slope = 0;
  /// float32, float16 or bfloat16; or int32 for the exact sums, with no scales.
  DType out_dtype = DType::kFloat32;
  /// With a scale, the result is bytes.
  Quantization out = {};
};

PHI_API void QLinearMatmul(Context& context, const Tensor& x, const Tensor& y,
                           const QLinearEpilogue& epilogue, const MatmulOptions& options,
                           Tensor* out);
PHI_API Tensor QLinearMatmul(Context& context, const Tensor& x, const Tensor& y,
                             const QLinearEpilogue& epilogue, const MatmulOptions& options = {});

/// In one or two dimensions, by the rank of the input.
PHI_API void QLinearConv(Context& context, const Tensor& input, const Tensor& filter,
                         const QLinearEpilogue& epilogue, const ConvOptions& options, Tensor* out);
PHI_API Tensor QLinearConv(Context& context, const Tensor& input, const Tensor& filter,
                           const QLinearEpilogue& epilogue, const ConvOptions& options = {});

}  // namespace phi::inline v1
