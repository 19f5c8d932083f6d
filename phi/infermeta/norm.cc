#include "phi/infermeta/norm.h"

#include "phi/core/text.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {
namespace {

Dims Flattened(const Dims& shape) { return {IsKnown(shape) ? NumElements(shape) : kUnknownDim}; }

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

}  // namespace

int AxisOf(const TensorMeta& x, const AttributeMap& attributes, const char* name) {
  const std::int64_t axis = attributes.at(name).integer();
  const int rank = std::max(x.rank(), 1);
  if (axis < -rank || axis >= rank)
    Reject(name, " must be from ", -rank, " to ", rank - 1, " for shape ", x.shape, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

bool Normalizes(List<TensorMeta> inputs) {
  return inputs[kNormResidual].is_absent() || inputs[kNormWeight].is_tensor() ||
         inputs[kNormBias].is_tensor();
}

std::vector<TensorMeta> InferSoftmax(List<TensorMeta> inputs, const AttributeMap& attributes) {
  AxisOf(inputs[0], attributes, "axis");
  return {DenseLike(inputs[0])};
}

std::vector<TensorMeta> InferLayerNorm(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[kNormX];
  const std::int64_t* split = x.shape.begin() + AxisOf(x, attributes, "begin_norm_axis");
  const Dims row(std::span(split, x.shape.end()));
  for (const auto& [name, index] :
       {std::pair("bias", kNormXBias), {"norm_weight", kNormWeight}, {"norm_bias", kNormBias}})
    RequireShape(name, inputs[index], inputs[index].rank() == 1 ? Flattened(row) : row);
  RequireShape("residual", inputs[kNormResidual], x.shape);
  if (!(attributes.at("epsilon").number().real() >= 0))
    Reject("epsilon must be at least 0, got ", attributes.at("epsilon"));
  const TensorMeta sum{x.dtype, x.shape};
  const TensorMeta out{Quantizes(attributes) && Normalizes(inputs) ? DType::kInt8 : x.dtype,
                       x.shape};
  const TensorMeta moment{ComputeDType(x.dtype),
                          Flattened(Dims(std::span(x.shape.begin(), split)))};
  return {out, sum, moment, moment};
}

}  // namespace phi::inline v1
