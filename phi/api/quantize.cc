#include "phi/api/quantize.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

void CallLinear(Context& context, std::string_view op, const Tensor& x, const Tensor& scale,
                const QuantizeOptions& options, Tensor* out) {
  Call(context, op, {x, scale},
       {{"quant_axis", options.axis},
        {"round_type", static_cast<int>(options.rounding)},
        {"qmax", options.qmax}},
       {out});
}

void CallScaled(Context& context, std::string_view op, const Tensor& x, const Tensor& y,
                const QuantizedEpilogue& epilogue, AttributeList attributes, Tensor* out) {
  attributes.Add("activation", ToString(epilogue.activation));
  attributes.Add("fuse_alpha", epilogue.negative_slope);
  attributes.Add("out_dtype", epilogue.out_dtype);
  attributes.Add("round_type", static_cast<int>(epilogue.rounding));
  Call(context, op,
       {x, y, epilogue.input_scale, epilogue.weight_scale, epilogue.bias, epilogue.out_scale},
       attributes.list(), {out});
}

void CallQLinear(Context& context, std::string_view op, const Tensor& x, const Tensor& y,
                 const QLinearEpilogue& epilogue, AttributeList attributes, Tensor* out) {
  attributes.Add("activation", ToString(epilogue.activation));
  attributes.Add("fuse_alpha", epilogue.negative_slope);
  attributes.Add("out_dtype", epilogue.out_dtype);
  Call(context, op,
       {x, y, epilogue.input.scale, epilogue.weights.scale, epilogue.bias, epilogue.out.scale,
        epilogue.input.zero_point, epilogue.weights.zero_point, epilogue.out.zero_point},
       attributes.list(), {out});
}

}  // namespace

void QuantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                    const QuantizeOptions& options, Tensor* out) {
  CallLinear(context, "quantize_linear", x, scale, options, out);
}
Tensor QuantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                      const QuantizeOptions& options) {
  return Returned([&](Tensor* out) { QuantizeLinear(context, x, scale, options, out); });
}

void DequantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                      const QuantizeOptions& options, Tensor* out) {
  CallLinear(context, "dequantize_linear", x, scale, options, out);
}
Tensor DequantizeLinear(Context& context, const Tensor& x, const Tensor& scale,
                        const QuantizeOptions& options) {
  return Returned([&](Tensor* out) { DequantizeLinear(context, x, scale, options, out); });
}

void AbsMax(Context& context, const Tensor& x, int axis, Tensor* out) {
  Call(context, "abs_max", {x}, {{"quant_axis", axis}}, {out});
}
Tensor AbsMax(Context& context, const Tensor& x, int axis) {
  return Returned([&](Tensor* out) { AbsMax(context, x, axis, out); });
}

void QuantizeRows(Context& context, const Tensor& x, Tensor* out, Tensor* scale,
                  Rounding rounding) {
  Call(context, "quantize_rows", {x}, {{"round_type", static_cast<int>(rounding)}}, {out, scale});
}

void QuantizedMatmul(Context& context, const Tensor& x, const Tensor& y,
                     const QuantizedEpilogue& epilogue, const MatmulOptions& options, Tensor* out) {
  CallScaled(context, "quantized_matmul", x, y, epilogue, AttributesOf(options), out);
}
Tensor QuantizedMatmul(Context& context, const Tensor& x, const Tensor& y,
                       const QuantizedEpilogue& epilogue, const MatmulOptions& options) {
  return Returned([&](Tensor* out) { QuantizedMatmul(context, x, y, epilogue, options, out); });
}

void QuantizedConv2d(Context& context, const Tensor& input, const Tensor& filter,
                     const QuantizedEpilogue& epilogue, const ConvOptions& options, Tensor* out) {
  CallScaled(context, "quantized_conv2d", input, filter, epilogue,
             AttributesOf(options, /*transposed=*/false), out);
}
Tensor QuantizedConv2d(Context& context, const Tensor& input, const Tensor& filter,
                       const QuantizedEpilogue& epilogue, const ConvOptions& options) {
  return Returned(
      [&](Tensor* out) { QuantizedConv2d(context, input, filter, epilogue, options, out); });
}

void QuantizeAffine(Context& context, const Tensor& x, const Quantization& quantization,
                    Tensor* out) {
  Call(context, "quantize_affine", {x, quantization.scale, quantization.zero_point},
       {{"quant_axis", quantization.axis}}, {out});
}
Tensor QuantizeAffine(Context& context, const Tensor& x, const Quantization& quantization) {
  return Returned([&](Tensor* out) { QuantizeAffine(context, x, quantization, out); });
}

void DequantizeAffine(Context& context, const Tensor& x, const Quantization& quantization,
                      Tensor* out) {
  Call(context, "dequantize_affine", {x, quantization.scale, quantization.zero_point},
       {{"quant_axis", quantization.axis}}, {out});
}
Tensor DequantizeAffine(Context& context, const Tensor& x, const Quantization& quantization) {
  return Returned([&](Tensor* out) { DequantizeAffine(context, x, quantization, out); });
}

void QLinearMatmul(Context& context, const Tensor& x, const Tensor& y,
                   const QLinearEpilogue& epilogue, const MatmulOptions& options, Tensor* out) {
  CallQLinear(context, "qlinear_matmul", x, y, epilogue, AttributesOf(options), out);
}
Tensor QLinearMatmul(Context& context, const Tensor& x, const Tensor& y,
                     const QLinearEpilogue& epilogue, const MatmulOptions& options) {
  return Returned([&](Tensor* out) { QLinearMatmul(context, x, y, epilogue, options, out); });
}

void QLinearConv(Context& context, const Tensor& input, const Tensor& filter,
                 const QLinearEpilogue& epilogue, const ConvOptions& options, Tensor* out) {
  CallQLinear(context, input.shape().size() == 3 ? "qlinear_conv1d" : "qlinear_conv2d", input,
              filter, epilogue, AttributesOf(options, /*transposed=*/false), out);
}
Tensor QLinearConv(Context& context, const Tensor& input, const Tensor& filter,
                   const QLinearEpilogue& epilogue, const ConvOptions& options) {
  return Returned(
      [&](Tensor* out) { QLinearConv(context, input, filter, epilogue, options, out); });
}

}  // namespace phi::inline v1
