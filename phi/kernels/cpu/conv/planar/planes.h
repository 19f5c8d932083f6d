// A box's patch, laid out so that each tap reads one contiguous run of floats.
//
// A box is whole along its inner dims, and one cell deep along its outer ones, so its cells are one
// range of the result. Along the dim between those, taps that are whole cells apart share a plane
// and slide over it. Along the others each tap has a plane of its own, as in im2col.
#pragma once

#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {

class Planes {
 public:
  /// Cuts `tiling` into boxes that are `extent` cells long along `sliding_dim`.
  static void Cut(Tiling& tiling, int sliding_dim, std::int64_t extent);

  Planes(const Tiling& tiling, int sliding_dim);

  /// The floats from one channel to the next.
  std::int64_t pitch() const { return pitch_; }
  std::int64_t count() const { return Volume(counts_); }
  /// Where in a channel the first cell finds the tap that has this offset along `dim`.
  std::int64_t PlaceOf(int dim, std::int64_t offset) const;

  /// Zeroes the padding, which Load leaves as it is. It is the same for all channels of a box.
  void Clear(const Box& box, std::int64_t channels, float* patch) const;
  void Load(const Box& box, DType dtype, const ConvDims& strides, const void* source,
            std::int64_t channels, float* patch) const;
  /// Of Load, for the largest box.
  double Cycles(DType dtype, const ConvDims& strides, std::int64_t channels) const;

 private:
  /// The source positions from `offset` on, a cell apart: one for each cell, and `halo` more.
  struct Run {
    std::int64_t offset;
    std::int64_t halo;
  };

  Run RunAt(int dim, std::int64_t index) const;
  Range InsideOf(const Box& box, int dim, const Run& run) const;
  BlockLayout LayoutOf(DType dtype, const ConvDims& strides, std::int64_t channels,
                       const BoxDims& sizes) const;
  /// Orders offsets by their residue, and then by size.
  std::pair<std::int64_t, std::int64_t> KeyOf(std::int64_t offset) const;

  const Tiling& tiling_;
  int sliding_dim_;
  std::vector<Run> sliding_runs_;
  /// Of one plane.
  BoxDims sizes_;
  /// The runs along each dim, and the floats from one's plane to the next.
  BoxDims counts_;
  BoxDims plane_strides_;
  std::int64_t pitch_;
};

}  // namespace phi::inline v1::cpu
