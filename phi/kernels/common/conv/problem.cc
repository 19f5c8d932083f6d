#include "phi/kernels/common/conv/problem.h"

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

ConvTensor ConvTensor::Of(const TensorMeta& meta, bool channel_dim_is_last) {
  const int channel_dim = channel_dim_is_last ? meta.rank() - 1 : 1;
  const int spatial_rank = meta.rank() - 2;
  const auto arrange = [&](const Dims& values) {
    ConvDims dims{values[0], values[channel_dim], {1, 1, 1}};
    for (int i = 0; i < spatial_rank; ++i)
      dims.spatial[kConvAxes - spatial_rank + i] = values[i + (channel_dim_is_last ? 1 : 2)];
    return dims;
  };
  ConvTensor view{arrange(meta.shape), arrange(meta.strides)};
  const ConvDims packed = Packed(view.sizes, view.order()).strides;
  if (view.sizes.outer == 1) view.strides.outer = packed.outer;
  if (view.sizes.channel == 1) view.strides.channel = packed.channel;
  for (int i = 0; i < kConvAxes; ++i) {
    if (view.sizes.spatial[i] == 1) view.strides.spatial[i] = packed.spatial[i];
  }
  return view;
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
