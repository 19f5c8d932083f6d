// Reading the attributes and operands that many ops have. Internal.
#pragma once

#include "phi/core/op.h"
#include "phi/core/text.h"

namespace phi::inline v1 {

/// `axis` as a dim of `x`, where a negative one counts from the end. A 0-D tensor has dim 0.
inline int DimOf(const TensorMeta& x, std::int64_t axis, const char* name) {
  const int rank = std::max(x.rank(), 1);
  if (axis < -rank || axis >= rank)
    Reject(name, " must be from ", -rank, " to ", rank - 1, " for shape ", x.shape, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

inline int AxisOf(const TensorMeta& x, const AttributeMap& attributes, const char* name = "axis") {
  return DimOf(x, attributes.at(name).integer(), name);
}

/// The dtype that the attribute `name` holds, which must be one that is computed in float32.
inline DType FloatDTypeOf(const AttributeMap& attributes, const char* name) {
  const DType dtype = ParseDType(attributes.at(name).name());
  if (ComputeDType(dtype) != DType::kFloat32)
    Reject(name, " must be float32, float16 or bfloat16, got ", dtype);
  return dtype;
}

/// Whether the op has the attribute `name`, and it is true.
inline bool IsSet(const AttributeMap& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found != attributes.end() && found->second.integer() != 0;
}

/// The place of the input or output `name` among `defs`, or -1.
template <class Def>
int PlaceOf(const std::vector<Def>& defs, std::string_view name) {
  const auto found = std::ranges::find(defs, name, &Def::name);
  return found == defs.end() ? -1 : static_cast<int>(found - defs.begin());
}

}  // namespace phi::inline v1
