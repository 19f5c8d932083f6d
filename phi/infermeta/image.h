// Tensors with a batch, channels and spatial dims. Internal.
#pragma once

#include "phi/core/op.h"

namespace phi::inline v1 {

/// What an op's first input and its `data_format` say of the op's images.
struct Image {
  static constexpr int kAnyRank = -1;

  /// Throws unless `x` has so many spatial dims. An op with no `data_format` has channels in dim 1.
  Image(const TensorMeta& x, const AttributeMap& attributes, int spatial_rank = kAnyRank);

  /// A packed tensor in the same format and memory order.
  TensorMeta Like(DType dtype, const Dims& new_shape) const;
  /// The shape with other spatial sizes.
  Dims ShapeWith(const Dims& new_sizes) const;

  std::int64_t samples() const { return shape[0]; }
  std::int64_t channels() const { return shape[channel_dim]; }
  int first_spatial_dim() const { return channel_dim == 1 ? 2 : 1; }
  Dims spatial_dims() const;

  Dims shape;
  int channel_dim;
  /// Of the spatial dims.
  Dims sizes;
  /// In memory, whatever the format.
  bool channels_innermost;
};

/// The elements from each pixel to the next, if `x` is some of a wider, packed channels-last
/// image's channels. Otherwise 0.
std::int64_t SlicePitch(const TensorMeta& x, const AttributeMap& attributes);

/// `meta`, packed as the kernels of an op with this layout and first data input take it.
TensorMeta PackedAs(OperandLayout layout, TensorMeta meta, const TensorMeta& first,
                    const AttributeMap& attributes);

}  // namespace phi::inline v1
