// The sizes and source positions of a resampling, parsed and checked once. Internal.
#pragma once

#include <vector>

#include "phi/infermeta/image.h"

namespace phi::inline v1 {

enum class Interpolation : std::uint8_t { kNearest, kLinear, kCubic };

/// How a position becomes the nearest source.
enum class NearestRule : std::uint8_t { kFloor, kCeil, kTiesDown, kTiesUp };

/// Output `o` lies at (o * step + start) / divisor in the input. Unless a scale was given, the
/// three are whole numbers, so a position that is whole or half is exactly so.
struct ResampleAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  double step = 1;
  double start = 0;
  double divisor = 1;
  Interpolation method = Interpolation::kNearest;
  NearestRule rule = NearestRule::kFloor;
  /// The slope of Keys's cubic kernel at 1.
  double cubic_slope = 0;
};

struct ResampleGeometry {
  /// Accepts unknown dims. Throws InvalidArgumentError.
  ResampleGeometry(const TensorMeta& x, const AttributeMap& attributes,
                   int spatial_rank = Image::kAnyRank);

  Image image;
  std::vector<ResampleAxis> axes;
  TensorMeta result;
};

}  // namespace phi::inline v1
