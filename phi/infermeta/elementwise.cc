#include "phi/infermeta/elementwise.h"

#include "phi/core/text.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {

TensorMeta InferElementwise(List<TensorMeta> inputs, const AttributeMap& attributes) {
  TensorMeta out{inputs.back().dtype, BroadcastOperands(inputs, BroadcastAxis(attributes)).shape};
  const auto leader = std::ranges::find(inputs, out.shape, &TensorMeta::shape);
  if (leader != inputs.end()) out.strides = leader->strides;
  return DenseLike(out);
}

Dims SlopeShape(const TensorMeta& x, const AttributeMap& attributes) {
  const std::string& mode = attributes.at("mode").name();
  Dims shape = Dims::Filled(x.rank(), 1);
  if (mode == "channel") {
    const Image image(x, attributes);
    shape[image.channel_dim] = image.channels();
  } else if (mode == "element") {
    for (int dim = 1; dim < x.rank(); ++dim) shape[dim] = x.shape[dim];
  } else if (mode != "all") {
    Reject("mode must be all, channel or element, got '", mode, "'");
  }
  return shape;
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
