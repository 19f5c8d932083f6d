#include "phi/infermeta/reduce.h"

#include "phi/infermeta/arguments.h"

namespace phi::inline v1 {
namespace {

// The dims that are kept stay in the input's memory order.
TensorMeta Reduced(const TensorMeta& x, const AttributeMap& attributes, DType dtype) {
  const DimSet reduced = ReducedDims(x, attributes);
  const bool keeps = IsSet(attributes, "keepdim") || IsSet(attributes, "keepdims");
  TensorMeta out{dtype};
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (reduced[dim] && !keeps) continue;
    out.shape.push_back(reduced[dim] ? 1 : x.shape[dim]);
    if (!x.strides.empty()) out.strides.push_back(x.strides[dim]);
  }
  return DenseLike(out);
}

// How many elements each result is chosen from, counting an unknown dim as 1.
std::int64_t Choices(const TensorMeta& x, const AttributeMap& attributes) {
  const DimSet reduced = ReducedDims(x, attributes);
  Dims sizes;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (reduced[dim] && x.shape[dim] != kUnknownDim) sizes.push_back(x.shape[dim]);
  }
  if (NumElements(sizes) == 0)
    Reject("an empty axis has no largest or smallest element, and x has shape ", x.shape);
  return NumElements(sizes);
}

}  // namespace

DimSet ReducedDims(const TensorMeta& x, const AttributeMap& attributes) {
  const AttributeValue& given = attributes.at("axis");
  const Dims axes = given.holds_integers() ? given.list() : Dims{given.integer()};
  if (axes.empty() || IsSet(attributes, "flatten")) return ~DimSet();
  DimSet dims;
  for (const std::int64_t axis : axes) {
    const int dim = DimOf(x, axis, "axis");
    if (dims[dim]) Reject("axis names dim ", dim, " twice: ", axes);
    dims.set(dim);
  }
  return dims;
}

std::vector<TensorMeta> InferSum(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  const bool has_floats = KindOf(x.dtype) >= DTypeKind::kFloat;
  const std::string& name = attributes.at("dtype").name();
  if (EqualsIgnoringCase(name, "undefined"))
    return {Reduced(x, attributes, has_floats ? x.dtype : DType::kInt64)};
  const DType dtype = ParseDType(name);
  if (KindOf(dtype) != DTypeKind::kFloat && (has_floats || KindOf(dtype) != DTypeKind::kInteger))
    Reject("a sum of ", x.dtype, " cannot be given as ", dtype, "; cast x first");
  return {Reduced(x, attributes, dtype)};
}

std::vector<TensorMeta> InferMean(List<TensorMeta> inputs, const AttributeMap& attributes) {
  return {Reduced(inputs[0], attributes, inputs[0].dtype)};
}

std::vector<TensorMeta> InferExtreme(List<TensorMeta> inputs, const AttributeMap& attributes) {
  Choices(inputs[0], attributes);
  return InferMean(inputs, attributes);
}

std::vector<TensorMeta> InferArgExtreme(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const std::int64_t choices = Choices(inputs[0], attributes);
  const DType dtype = ParseDType(attributes.at("dtype").name());
  if (dtype != DType::kInt32 && dtype != DType::kInt64)
    Reject("dtype must be int32 or int64, got ", dtype);
  if (dtype == DType::kInt32 && choices - 1 > INT32_MAX)
    Reject("int32 cannot hold an index among ", choices, " elements; ask for int64");
  return {Reduced(inputs[0], attributes, dtype)};
}

}  // namespace phi::inline v1
