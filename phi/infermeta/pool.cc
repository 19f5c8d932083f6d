#include "phi/infermeta/pool.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1 {
namespace {

bool TakesMax(const AttributeMap& attributes) {
  const auto type = attributes.find("pooling_type");
  if (type == attributes.end() || EqualsIgnoringCase(type->second.name(), "max")) return true;
  if (EqualsIgnoringCase(type->second.name(), "avg")) return false;
  Reject("pooling_type must be max or avg, got '", type->second, "'");
}

std::int64_t PooledSize(WindowRequest axis, bool ceil_mode) {
  if (const std::int64_t padding = std::max(axis.before, axis.after); padding >= axis.Window()) {
    Reject("on spatial axis ", axis.index, " a padding of ", padding,
           " would hold a whole window, which spans ", axis.Window());
  }
  if (axis.size == kUnknownDim || axis.size == 0) return axis.size;
  if (axis.taps > 1 && axis.dilation > axis.size && axis.before > 0) {
    Reject("on spatial axis ", axis.index, " a dilation of ", axis.dilation,
           " could step over the input, which has size ", axis.size);
  }
  if (ceil_mode) axis.after += axis.stride - 1;
  // Rounding up adds no window that starts past the input.
  return std::min(axis.Positions("window"), CeilDiv(axis.size + axis.before, axis.stride));
}

}  // namespace

PoolGeometry::PoolGeometry(const TensorMeta& x, const AttributeMap& attributes, int spatial_rank)
    : image(x, attributes, spatial_rank), takes_max(TakesMax(attributes)) {
  const int count = image.sizes.size();
  const bool is_global = IsSet(attributes, "global_pooling");
  if (std::ranges::max(image.sizes) > kLargestStep)
    Reject("a spatial size must be at most ", kLargestStep, ", got shape ", x.shape);
  Dims sizes = is_global ? Dims::Filled(count, 1) : Expanded(attributes, "kernel_size", count, 1);
  if (is_global || IsSet(attributes, "adaptive")) {
    if (std::ranges::count(image.sizes, 0) > 0)
      Reject("an empty image has no windows, and x has shape ", x.shape);
    for (int i = 0; i < count; ++i)
      axes.push_back({.input = image.sizes[i], .output = sizes[i], .adaptive = true});
  } else {
    const bool ceil_mode = IsSet(attributes, "ceil_mode");
    for (const WindowRequest& axis : ParseWindows(image.sizes, sizes, attributes)) {
      sizes[axis.index] = PooledSize(axis, ceil_mode);
      axes.push_back({axis.size, sizes[axis.index], axis.taps, axis.stride,
                      axis.taps == 1 ? 1 : axis.dilation, axis.before, axis.after,
                      /*adaptive=*/false, IsSet(attributes, "exclusive")});
    }
    if (std::ranges::max(sizes) > kLargestStep)
      Reject("a spatial size must be at most ", kLargestStep, ", and the output has ", sizes);
  }
  result = image.Like(x.dtype, image.ShapeWith(sizes));
}

std::vector<TensorMeta> InferPoolWithIndex(const TensorMeta& x, const AttributeMap& attributes,
                                           int spatial_rank) {
  const PoolGeometry pool(x, attributes, spatial_rank);
  if (IsKnown(pool.image.sizes) && NumElements(pool.image.sizes) > kLargestStep)
    Reject("int32 cannot hold the places in an image of size ", pool.image.sizes);
  return {pool.result, pool.image.Like(DType::kInt32, pool.result.shape)};
}

}  // namespace phi::inline v1
