#include "phi/infermeta/elementwise.h"

#include "phi/core/text.h"
#include "phi/infermeta/broadcast.h"

namespace phi::inline v1 {

TensorMeta InferElementwise(List<TensorMeta> inputs, const AttributeMap& attributes) {
  TensorMeta out{inputs.back().dtype, BroadcastOperands(inputs, BroadcastAxis(attributes)).shape};
  const auto leader = std::ranges::find(inputs, out.shape, &TensorMeta::shape);
  if (leader != inputs.end()) out.strides = leader->strides;
  return DenseLike(out);
}

TensorMeta InferGradientOf(const TensorMeta& input) {
  return input.is_tensor() ? DenseLike(input) : TensorMeta::Absent();
}

void RequireShape(std::string_view name, const TensorMeta& input, const Dims& shape) {
  if (!input.is_absent() && !std::ranges::equal(input.shape, shape, MayBeEqual)) {
    Reject("'", name, "' must have shape ", shape, ", got ", input.shape);
  }
}

}  // namespace phi::inline v1
