#include "phi/api/ops.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

std::string_view DTypeAskedBy(const Tensor* out) {
  return out != nullptr && out->defined() ? ToString(out->dtype()) : "undefined";
}

}  // namespace

void Where(Context& context, const Tensor& condition, const Input& x, const Input& y, Tensor* out) {
  Call(context, "where", {condition, x, y}, {}, {out});
}
Tensor Where(Context& context, const Tensor& condition, const Input& x, const Input& y) {
  return Returned([&](Tensor* out) { Where(context, condition, x, y, out); });
}

void Cast(Context& context, const Tensor& x, DType dtype, Tensor* out) {
  Call(context, "cast", {x}, {{"dtype", dtype}}, {out});
}
Tensor Cast(Context& context, const Tensor& x, DType dtype) {
  return Returned([&](Tensor* out) { Cast(context, x, dtype, out); });
}

void Scale(Context& context, const Tensor& x, Scalar scale, Scalar bias, Tensor* out) {
  Call(context, "scale", {x}, {{"scale", scale}, {"bias", bias}}, {out});
}
Tensor Scale(Context& context, const Tensor& x, Scalar scale, Scalar bias) {
  return Returned([&](Tensor* out) { Scale(context, x, scale, bias, out); });
}

void Clip(Context& context, const Tensor& x, Scalar min, Scalar max, Tensor* out) {
  Call(context, "clip", {x}, {{"min", min}, {"max", max}}, {out});
}
Tensor Clip(Context& context, const Tensor& x, Scalar min, Scalar max) {
  return Returned([&](Tensor* out) { Clip(context, x, min, max, out); });
}

void LeakyRelu(Context& context, const Tensor& x, double negative_slope, Tensor* out) {
  Call(context, "leaky_relu", {x}, {{"negative_slope", negative_slope}}, {out});
}
Tensor LeakyRelu(Context& context, const Tensor& x, double negative_slope) {
  return Returned([&](Tensor* out) { LeakyRelu(context, x, negative_slope, out); });
}

void Gelu(Context& context, const Tensor& x, bool approximate, Tensor* out) {
  Call(context, "gelu", {x}, {{"approximate", approximate}}, {out});
}
Tensor Gelu(Context& context, const Tensor& x, bool approximate) {
  return Returned([&](Tensor* out) { Gelu(context, x, approximate, out); });
}

void Round(Context& context, const Tensor& x, int decimals, Tensor* out) {
  Call(context, "round", {x}, {{"decimals", decimals}}, {out});
}
Tensor Round(Context& context, const Tensor& x, int decimals) {
  return Returned([&](Tensor* out) { Round(context, x, decimals, out); });
}

void ScalarPow(Context& context, const Tensor& x, double y, Tensor* out) {
  Call(context, "pow", {x}, {{"y", y}}, {out});
}
Tensor ScalarPow(Context& context, const Tensor& x, double y) {
  return Returned([&](Tensor* out) { ScalarPow(context, x, y, out); });
}

void Elu(Context& context, const Tensor& x, double alpha, Tensor* out) {
  Call(context, "elu", {x}, {{"alpha", alpha}}, {out});
}
Tensor Elu(Context& context, const Tensor& x, double alpha) {
  return Returned([&](Tensor* out) { Elu(context, x, alpha, out); });
}

void Softplus(Context& context, const Tensor& x, double beta, double threshold, Tensor* out) {
  Call(context, "softplus", {x}, {{"beta", beta}, {"threshold", threshold}}, {out});
}
Tensor Softplus(Context& context, const Tensor& x, double beta, double threshold) {
  return Returned([&](Tensor* out) { Softplus(context, x, beta, threshold, out); });
}

void Hardsigmoid(Context& context, const Tensor& x, double slope, double offset, Tensor* out) {
  Call(context, "hardsigmoid", {x}, {{"slope", slope}, {"offset", offset}}, {out});
}
Tensor Hardsigmoid(Context& context, const Tensor& x, double slope, double offset) {
  return Returned([&](Tensor* out) { Hardsigmoid(context, x, slope, offset, out); });
}

void Prelu(Context& context, const Tensor& x, const Tensor& alpha, std::string_view mode,
           std::string_view data_format, Tensor* out) {
  Call(context, "prelu", {x, alpha}, {{"mode", mode}, {"data_format", data_format}}, {out});
}
Tensor Prelu(Context& context, const Tensor& x, const Tensor& alpha, std::string_view mode,
             std::string_view data_format) {
  return Returned([&](Tensor* out) { Prelu(context, x, alpha, mode, data_format, out); });
}

void ElementwiseChain(Context& context, List<Input> x, std::string_view expression, Tensor* out) {
  Call(context, "elementwise_chain", x, {{"expression", expression}, {"dtype", DTypeAskedBy(out)}},
       {out});
}
Tensor ElementwiseChain(Context& context, List<Input> x, std::string_view expression) {
  return Returned([&](Tensor* out) { ElementwiseChain(context, x, expression, out); });
}

void SummedChain(Context& context, List<Input> x, std::string_view expression, const Dims& axes,
                 Tensor* out, Tensor* sum) {
  Call(context, "summed_chain", x,
       {{"expression", expression},
        {"sum_axis", axes},
        {"dtype", DTypeAskedBy(out)},
        {"sum_dtype", DTypeAskedBy(sum)}},
       {out, sum});
}

Tensor QuantizedChain(Context& context, List<Input> x, std::string_view expression, DType dtype) {
  return Call(context, "quantized_chain", x, {{"expression", expression}, {"dtype", dtype}})[0];
}

std::vector<Tensor> CastEach(Context& context, List<Tensor> x, DType dtype) {
  return Call(context, "cast_each", std::vector<Input>(x.begin(), x.end()), {{"dtype", dtype}});
}

}  // namespace phi::inline v1
