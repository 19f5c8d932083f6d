// The sizes of a pooling, parsed and checked once for every backend. Internal.
#pragma once

#include <vector>

#include "phi/infermeta/image.h"

namespace phi::inline v1 {

/// Output `o` and tap `k` read input o * stride + k * dilation - before.
struct PoolAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
  /// Then window `o` is from floor(o * input / output) up to ceil((o + 1) * input / output).
  bool adaptive = false;
  /// An average does not count the padding.
  bool exclusive = true;
};

struct PoolGeometry {
  /// Accepts unknown dims. Throws InvalidArgumentError.
  PoolGeometry(const TensorMeta& x, const AttributeMap& attributes,
               int spatial_rank = Image::kAnyRank);

  /// Its one window is the whole image.
  bool is_global() const {
    return std::ranges::all_of(axes, [](const PoolAxis& axis) {
      const bool is_unpadded = axis.taps == axis.input && axis.before == 0 && axis.dilation == 1;
      return axis.output == 1 && (axis.adaptive || is_unpadded);
    });
  }

  Image image;
  std::vector<PoolAxis> axes;
  bool takes_max;
  TensorMeta result;
};

/// The output and its mask, which holds each maximum's place within its image.
std::vector<TensorMeta> InferPoolWithIndex(const TensorMeta& x, const AttributeMap& attributes,
                                           int spatial_rank);

}  // namespace phi::inline v1
