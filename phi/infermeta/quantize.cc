#include "phi/infermeta/quantize.h"

#include "phi/core/activation.h"
#include "phi/core/text.h"
#include "phi/infermeta/conv.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/matmul.h"

namespace phi::inline v1 {
namespace {

void RequireOneValue(std::string_view name, const TensorMeta& scale) {
  if (!IsOneValue(scale)) Reject("'", name, "' must hold one value, got shape ", scale.shape);
}

void RequireOneOrEach(std::string_view name, const TensorMeta& scale, std::int64_t count) {
  if (IsOneValue(scale) || (scale.rank() == 1 && MayBeEqual(scale.shape[0], count))) return;
  Reject("'", name, "' must hold one value or have shape [", count, "], got shape ", scale.shape);
}

// Returns the result, as a copy of x.
TensorMeta CheckScaleAndZeroPoint(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  for (const auto& [name, input] : {std::pair("scale", inputs[1]), {"zero_point", inputs[2]}}) {
    if (IsOneValue(input)) continue;
    const std::optional<int> axis = QuantAxis(x, attributes);
    if (!axis)
      Reject("'", name, "' must hold one value when quant_axis is negative, got shape ",
             input.shape);
    RequireOneOrEach(name, input, x.shape[*axis]);
  }
  return DenseLike(x);
}

TensorMeta CheckLinear(List<TensorMeta> inputs, const AttributeMap& attributes) {
  if (attributes.at("is_test").integer() == 0)
    Reject("is_test must be true: scales are not learnt here. abs_max measures one");
  if (const std::int64_t qmax = attributes.at("qmax").integer(); qmax < 1 || qmax > INT8_MAX)
    Reject("qmax must be from 1 to ", INT8_MAX, ", got ", qmax);
  RoundsTiesAway(attributes);
  return CheckScaleAndZeroPoint(inputs, attributes);
}

// A zero point of the same dtype has no value that is out of range.
void RequireBytes(std::string_view name, const TensorMeta& bytes, const TensorMeta& zero_point) {
  if (!IsByte(bytes.dtype)) Reject(name, " must be int8 or uint8, got ", bytes.dtype);
  if (zero_point.is_tensor() && zero_point.dtype != bytes.dtype)
    Reject(name, " is ", bytes.dtype, ", but its zero point is ", zero_point.dtype);
}

DType DTypeWith(const TensorMeta& zero_point) {
  if (!zero_point.is_tensor()) return DType::kInt8;
  RequireBytes("the result's zero point", zero_point, zero_point);
  return zero_point.dtype;
}

bool OnlyObserves(const AttributeMap& attributes) {
  return attributes.at("only_observer").integer() != 0;
}

// Of a qlinear op. Returns the dtype of a result of bytes.
DType CheckZeroPoints(List<TensorMeta> inputs, const std::string& x, const std::string& y,
                      std::int64_t channels) {
  RequireBytes("'" + x + "'", inputs[0], inputs[kRowZeroPointInput]);
  RequireBytes("'" + y + "'", inputs[1], inputs[kColumnZeroPointInput]);
  RequireOneValue(x + "_zero_point", inputs[kRowZeroPointInput]);
  RequireOneOrEach(y + "_zero_point", inputs[kColumnZeroPointInput], channels);
  RequireOneValue("out_zero_point", inputs[kOutZeroPointInput]);
  if (inputs[kOutZeroPointInput].is_tensor() && !inputs[kOutScaleInput].is_tensor())
    Reject("'out_zero_point' needs an 'out_scale'");
  return DTypeWith(inputs[kOutZeroPointInput]);
}

// Checks the epilogue of a product of `x` and `y` with so many `channels`, and returns the result's
// dtype.
DType CheckScaling(List<TensorMeta> inputs, const AttributeMap& attributes, const std::string& x,
                   const std::string& y, std::int64_t channels) {
  RequireOneOrEach(y + "_scale", inputs[kColumnScaleInput], channels);
  RequireShape("bias", inputs[kBiasInput], {channels});
  RequireOneValue("out_scale", inputs[kOutScaleInput]);
  const Activation activation = ParseActivation(attributes.at("activation").name());
  const bool is_affine = inputs.size() > kOutZeroPointInput;
  if (!is_affine) RoundsTiesAway(attributes);
  const DType bytes = is_affine ? CheckZeroPoints(inputs, x, y, channels) : DType::kInt8;
  const DType dtype = ParseDType(attributes.at("out_dtype").name());
  if (is_affine && dtype == DType::kInt32) {
    if (activation != Activation::kIdentity ||
        std::any_of(&inputs[kRowScaleInput], &inputs[kRowZeroPointInput],
                    std::mem_fn(&TensorMeta::is_tensor)))
      Reject("an int32 result is the sum itself, so it takes no scale, bias or activation");
  } else if (ComputeDType(dtype) != DType::kFloat32) {
    Reject("out_dtype must be ", is_affine ? "int32, " : "", "float32, float16 or bfloat16, got ",
           dtype, "; an out_scale gives ", bytes);
  }
  return inputs[kOutScaleInput].is_tensor() ? bytes : dtype;
}

}  // namespace

bool IsOneValue(const TensorMeta& scale) {
  return std::ranges::all_of(scale.shape, [](std::int64_t size) { return MayBeEqual(size, 1); });
}

bool RoundsTiesAway(const AttributeMap& attributes, const char* name) {
  const std::int64_t type = attributes.at(name).integer();
  if (type != 0 && type != 1)
    Reject(name, " must be 0 (ties to even) or 1 (ties away from zero), got ", type);
  return type == 1;
}

std::optional<int> QuantAxis(const TensorMeta& x, const AttributeMap& attributes) {
  const std::int64_t axis = attributes.at("quant_axis").integer();
  if (axis >= x.rank())
    Reject("quant_axis must be a dim of shape ", x.shape,
           ", or negative for the whole tensor, got ", axis);
  return axis < 0 ? std::nullopt : std::optional(static_cast<int>(axis));
}

std::vector<TensorMeta> InferQuantize(List<TensorMeta> inputs, const AttributeMap& attributes) {
  TensorMeta y = CheckLinear(inputs, attributes);
  if (!OnlyObserves(attributes)) y.dtype = DType::kInt8;
  return {y};
}

std::vector<TensorMeta> InferDequantize(List<TensorMeta> inputs, const AttributeMap& attributes) {
  TensorMeta y = CheckLinear(inputs, attributes);
  if (OnlyObserves(attributes)) return {y};
  if (y.dtype != DType::kInt8) Reject("'x' must be int8, got ", y.dtype);
  y.dtype = inputs[1].dtype;
  return {y};
}

std::vector<TensorMeta> InferQuantizeAffine(List<TensorMeta> inputs,
                                            const AttributeMap& attributes) {
  TensorMeta y = CheckScaleAndZeroPoint(inputs, attributes);
  y.dtype = DTypeWith(inputs[2]);
  return {y};
}

std::vector<TensorMeta> InferDequantizeAffine(List<TensorMeta> inputs,
                                              const AttributeMap& attributes) {
  RequireBytes("'x'", inputs[0], inputs[2]);
  TensorMeta y = CheckScaleAndZeroPoint(inputs, attributes);
  y.dtype = inputs[1].dtype;
  return {y};
}

std::vector<TensorMeta> InferAbsMax(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  const std::optional<int> axis = QuantAxis(x, attributes);
  return {{ComputeDType(x.dtype), {axis ? x.shape[*axis] : 1}}};
}

std::vector<TensorMeta> InferQuantizeRows(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  if (x.rank() == 0) Reject("'x' must have a dim for its rows to lie along, but it is 0-D");
  RoundsTiesAway(attributes);
  return {{DType::kInt8, x.shape},
          {ComputeDType(x.dtype), Dims(std::span(x.shape.begin(), x.shape.end() - 1))}};
}

std::vector<TensorMeta> InferQuantizedMatmul(List<TensorMeta> inputs,
                                             const AttributeMap& attributes) {
  const MatmulGeometry geometry(inputs[0], inputs[1], attributes);
  const Dims& rows = geometry.row_shape();
  const Dims& scale = inputs[kRowScaleInput].shape;
  const auto fits = [](std::int64_t own, std::int64_t row) {
    return own == 1 || MayBeEqual(own, row);
  };
  if (scale.size() > rows.size() ||
      !std::equal(scale.begin(), scale.end(), rows.end() - scale.size(), fits))
    Reject("'x_scale' must broadcast to the result's rows, of shape ", rows, ", got shape ", scale);
  return {
      {CheckScaling(inputs, attributes, "x", "y", geometry.columns()), geometry.result_shape()}};
}

std::vector<TensorMeta> InferQuantizedConv(int spatial_rank, List<TensorMeta> inputs,
                                           const AttributeMap& attributes) {
  ConvGeometry geometry = InferConv({spatial_rank}, inputs[0], inputs[1], attributes);
  RequireOneOrEach("input_scale", inputs[kRowScaleInput], geometry.shape.batch);
  geometry.result.dtype =
      CheckScaling(inputs, attributes, "input", "filter", geometry.shape.out_channels);
  return {geometry.result};
}

}  // namespace phi::inline v1
