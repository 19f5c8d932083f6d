#include "phi/infermeta/norm.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {
namespace {

Dims Flattened(const Dims& shape) { return {IsKnown(shape) ? NumElements(shape) : kUnknownDim}; }

// A parameter has a row's shape, or is flat.
void RequireRow(std::string_view name, const TensorMeta& input, const Dims& row) {
  RequireShape(name, input, input.rank() == 1 ? Flattened(row) : row);
}

bool Quantizes(const AttributeMap& attributes) {
  RoundsTiesAway(attributes, "quant_round_type");
  if (!(attributes.at("quant_scale").number().real() > 0)) return false;
  const double low = attributes.at("quant_min_bound").number().real();
  const double high = attributes.at("quant_max_bound").number().real();
  if (!(INT8_MIN <= low && low < high && high <= INT8_MAX)) {
    Reject("quant_min_bound must be below quant_max_bound, and both from ", INT8_MIN, " to ",
           INT8_MAX, ", got ", attributes.at("quant_min_bound"), " and ",
           attributes.at("quant_max_bound"));
  }
  return true;
}

void RequireHalf(std::string_view name, DType dtype) {
  if (!IsHalf(dtype)) Reject(name, " must be float16 or bfloat16, got ", dtype);
}

}  // namespace

void RequireEpsilon(const AttributeMap& attributes) {
  if (!(attributes.at("epsilon").number().real() >= 0))
    Reject("epsilon must be at least 0, got ", attributes.at("epsilon"));
}

int FirstNormalizedDim(const TensorMeta& x, const AttributeMap& attributes) {
  if (attributes.contains("begin_norm_axis")) return AxisOf(x, attributes, "begin_norm_axis");
  const Dims& row = attributes.at("normalized_shape").list();
  if (row.empty()) return std::max(x.rank() - 1, 0);
  if (row.size() > x.rank() ||
      !std::equal(row.begin(), row.end(), x.shape.end() - row.size(), MayBeEqual))
    Reject("normalized_shape must be the end of x's shape, ", x.shape, ", got ", row);
  return x.rank() - row.size();
}

bool Normalizes(List<TensorMeta> inputs) {
  return inputs[kNormResidual].is_absent() || inputs[kNormWeight].is_tensor() ||
         inputs[kNormBias].is_tensor();
}

std::vector<TensorMeta> InferRowNorm(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  const std::int64_t* split = x.shape.begin() + FirstNormalizedDim(x, attributes);
  RequireEpsilon(attributes);
  std::vector<TensorMeta> outputs = {{x.dtype, x.shape}};
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    RequireRow(i == 1 ? "scale" : "bias", inputs[i], Dims(std::span(split, x.shape.end())));
    outputs.push_back({ComputeDType(x.dtype), Dims(std::span(x.shape.begin(), split))});
  }
  return outputs;
}

std::vector<TensorMeta> InferMixedLayerNorm(List<TensorMeta> inputs,
                                            const AttributeMap& attributes) {
  std::vector<TensorMeta> outputs = InferRowNorm(inputs.first(3), attributes);
  const DType narrow = ParseDType(attributes.at("dtype").name());
  RequireHalf("dtype", narrow);
  const TensorMeta& residual = inputs.back();
  RequireShape("residual", residual, inputs[0].shape);
  if (residual.is_tensor() && residual.dtype != narrow)
    Reject("residual must be ", narrow, ", as dtype is, got ", residual.dtype);
  outputs.insert(outputs.begin(), {narrow, inputs[0].shape});
  return outputs;
}

InferMetaFunction InferMixedLayerNormGrad(InferMetaFunction plain) {
  return [plain = std::move(plain)](List<TensorMeta> inputs, const AttributeMap& attributes) {
    const List<TensorMeta> usual = inputs.first(inputs.size() - 1);
    RequireHalf("out_grad", usual.back().dtype);
    RequireShape("residual_out_grad", inputs.back(), inputs[0].shape);
    return plain(usual, attributes);
  };
}

std::vector<TensorMeta> InferFusedLayerNorm(List<TensorMeta> inputs,
                                            const AttributeMap& attributes) {
  const TensorMeta& x = inputs[kNormX];
  const std::int64_t* split = x.shape.begin() + AxisOf(x, attributes, "begin_norm_axis");
  const Dims row(std::span(split, x.shape.end()));
  for (const auto& [name, index] :
       {std::pair("bias", kNormXBias), {"norm_weight", kNormWeight}, {"norm_bias", kNormBias}})
    RequireRow(name, inputs[index], row);
  RequireShape("residual", inputs[kNormResidual], x.shape);
  RequireEpsilon(attributes);
  const TensorMeta sum{x.dtype, x.shape};
  const TensorMeta out{Quantizes(attributes) && Normalizes(inputs) ? DType::kInt8 : x.dtype,
                       x.shape};
  const TensorMeta moment{ComputeDType(x.dtype),
                          Flattened(Dims(std::span(x.shape.begin(), split)))};
  return {out, sum, moment, moment};
}

}  // namespace phi::inline v1
