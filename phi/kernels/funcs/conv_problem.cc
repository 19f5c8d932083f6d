#include "phi/kernels/funcs/conv_problem.h"

#include <cstdlib>

namespace phi::inline v1 {
namespace {

Dims ToDims(const ConvDims& dims) {
  return {dims.outer, dims.channel, dims.spatial[0], dims.spatial[1], dims.spatial[2]};
}

}  // namespace

ConvTensor ConvTensor::Packed(const ConvDims& sizes, ChannelOrder order) {
  const bool last = order == ChannelOrder::kLast;
  const std::int64_t pixel = last ? sizes.channel : 1;
  const std::int64_t row = pixel * sizes.spatial[2];
  return {sizes,
          {sizes.channel * sizes.pixels(),
           last ? 1 : sizes.pixels(),
           {row * sizes.spatial[1], row, pixel}}};
}

bool ConvTensor::IsPacked(ChannelOrder order) const {
  return SameLayout(meta({}, {}), Packed(sizes, order).meta({}, {}));
}

ChannelOrder ConvTensor::order() const {
  if (sizes.channel == 1) return ChannelOrder::kFirst;
  for (int axis = kConvAxes - 1; axis >= 0; --axis) {
    if (sizes.spatial[axis] > 1 && std::abs(strides.spatial[axis]) < std::abs(strides.channel))
      return ChannelOrder::kFirst;
  }
  return ChannelOrder::kLast;
}

std::int64_t ConvTensor::span() const { return ByteRangeOf(meta(DType::kUInt8, {})).size(); }

TensorMeta ConvTensor::meta(DType dtype, Device device) const {
  return {dtype, ToDims(sizes), ToDims(strides), device};
}

}  // namespace phi::inline v1
