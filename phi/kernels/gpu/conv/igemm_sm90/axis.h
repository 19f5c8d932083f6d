// One axis of a convolution, as the kernel cuts it into phases and patches.
#pragma once

#include "phi/kernels/common/window/tiling.h"

namespace phi::inline v1::gpu {

struct Sm90Axis {
  struct Tap {
    /// In the filter. Folded phase f has tap index + f.
    std::int64_t index;
    /// Its patch starts `origin` source positions after the cell's first, and takes every
    /// `stride`th.
    std::int64_t origin;
    /// Its position in that patch.
    std::int64_t shift;
  };
  struct Phase {
    /// The result position of the first cell.
    std::int64_t first;
    std::vector<Tap> taps;
  };

  /// The phases are computed one after another. Unless taps `share_patches`, each has its own.
  static Sm90Axis Phased(const TiledAxis& axis, bool share_patches);
  /// An input gradient with no dilation, whose phases are computed together. A cell then starts
  /// where a window does, so that all of its phases read the same source positions.
  static Sm90Axis Folded(const ConvAxis& axis);

  /// How many positions a patch has beyond its cells.
  std::int64_t Margin() const;
  /// Summed over the phases.
  std::int64_t Taps() const;
  std::int64_t Patches() const;

  std::int64_t cells = 1;
  std::int64_t stride = 1;
  /// The result positions of one cell that a tile has, and the distance between a tile's positions.
  std::int64_t fold = 1;
  std::int64_t result_step = 1;
  std::vector<Phase> phases = {};
};

}  // namespace phi::inline v1::gpu
