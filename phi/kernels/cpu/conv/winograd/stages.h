// Winograd for several tasks, few squares and a large filter, where a task with boxes of its own
// would go through the whole filter for a handful of squares.
//
// All tasks transform the images, then share out the products by point, and then transform those
// back. So each weight is touched once, but the transformed images pass from core to core.
#pragma once

#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/conv/winograd/squares.h"

namespace phi::inline v1::cpu {

bool SuitsStages(const ConvProblem& problem, int threads);

/// Each is null if its scratch would be too large.
std::shared_ptr<const TiledConv> MakeStagedWinograd(const ConvProblem& problem, int threads);
std::shared_ptr<const ConvKernel> MakeStagedWinogradFilterGrad(const ConvProblem& problem,
                                                               int threads);

/// The first stage. It gives [point][part][box][square][channel], where a part is a range of
/// channels.
class StagedSource {
 public:
  /// Whether the boxes are small enough for the cache, and for every stage to keep `tasks` busy.
  static bool Fits(const ConvProblem& problem, const Tiling& tiling, int tasks);

  /// `tiling` and `squares` must outlive it.
  StagedSource(const ConvProblem& problem, const Tiling& tiling, const winograd::Squares& squares);

  std::int64_t items() const { return tiling_.boxes() * parts_; }
  void Transform(std::int64_t item, const void* source, void* patch, float* points) const;

  std::int64_t patch_bytes() const;
  std::int64_t part_channels() const { return part_channels_; }
  std::int64_t point_stride() const { return winograd::Spread(parts_ * part_stride_); }
  /// Within a point, the offset of every square that holds a result, box after box.
  const std::vector<std::int64_t>& squares() const { return offsets_; }
  std::int64_t FirstSquareOf(std::int64_t box) const { return first_squares_[box]; }
  /// From a square's offset to one of its channels, in the plane that a depth tap reads.
  std::int64_t OffsetOf(const TiledAxis::Tap& tap, std::int64_t channel) const;

 private:
  ConvTensor source_;
  DType dtype_;
  const Tiling& tiling_;
  const winograd::Squares& squares_;
  std::int64_t part_channels_;
  std::int64_t parts_;
  std::int64_t box_stride_;
  std::int64_t part_stride_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::int64_t> first_squares_;
};

}  // namespace phi::inline v1::cpu
