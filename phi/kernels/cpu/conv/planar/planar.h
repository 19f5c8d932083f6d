// What the planar convolution's planner hands to its kernel.
#pragma once

#include "phi/kernels/cpu/conv/planar/planes.h"
#include "phi/kernels/cpu/gemm/planar_microkernel.h"
#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu::planar {

/// Of one product, so that a tile's pixels stay in the first cache for the next tile.
constexpr std::int64_t kMaxTerms = 256;
constexpr std::int64_t kFirstCacheFloats = 4 << 10;

/// How the work is cut. An item is one box, of a slab of groups or of a block of one group's rows.
struct Design {
  int sliding_dim = kBoxDims - 1;
  std::int64_t extent = 1;
  std::int64_t slab_groups = 1;
  std::int64_t block_rows = 1;
  /// The channels of a group that are loaded at a time.
  std::int64_t chunk = 1;
};

/// The sizes that follow from a design.
class Schedule {
 public:
  Schedule(const ConvProblem& problem, const Tiling& tiling, const Design& chosen)
      : design(chosen),
        conv(problem),
        planes(tiling, design.sliding_dim),
        columns(Volume(tiling.extents())),
        blocks(CeilDiv(conv.result_channels, design.block_rows)),
        slabs(CeilDiv(conv.groups, design.slab_groups)),
        items(tiling.boxes() * slabs * blocks),
        tile_pitch((CeilDiv(columns, kLineFloats) | 1) * kLineFloats) {
    const BoxDims packed = PackedStrides(tiling.extents(), 1);
    const BoxDims strides = PixelDims(conv.result);
    writes_in_place = problem.dtype == DType::kFloat32 && conv.phases() == 1 &&
                      problem.residual().strides == conv.result;
    for (int dim = 0; dim < kBoxDims; ++dim)
      writes_in_place &= tiling[dim].extent == 1 || strides[dim] == packed[dim];
  }

  std::int64_t patch_floats() const {
    // The last tile reads whole vectors.
    return design.slab_groups * design.chunk * planes.pitch() + kLanes;
  }
  std::int64_t tile_rows() const { return design.slab_groups * design.block_rows; }
  std::int64_t tile_floats() const { return writes_in_place ? 0 : tile_rows() * tile_pitch; }

  /// Of a phase that has `sizes` pixels in a box.
  BlockLayout TileLayout(const ConvProblem& problem, const Tiling& tiling, std::int64_t rows,
                         const BoxDims& sizes) const {
    const auto steps = [&](const ConvDims& strides) {
      BoxDims each = PixelDims(strides);
      for (int dim = 0; dim < kBoxDims; ++dim) each[dim] *= tiling[dim].period;
      return each;
    };
    const ConvDims& residual = problem.residual().strides;
    return PlanarLayout(problem.dtype, rows, conv.result.channel, tile_pitch, sizes,
                        steps(conv.result), PackedStrides(tiling.extents(), 1), residual.channel,
                        steps(residual));
  }

  static constexpr std::int64_t kLineFloats = kLineBytes / kFloatBytes;

  Design design;
  PhasedConv conv;
  Planes planes;
  std::int64_t columns;
  std::int64_t blocks;
  std::int64_t slabs;
  std::int64_t items;
  std::int64_t tile_pitch;
  bool writes_in_place;
};

/// An input gradient's terms lie a whole row of the filter apart, so a large one is reordered.
inline bool MustPack(const ConvProblem& problem) {
  const std::int64_t of_group = problem.filter.elements() / problem.shape.groups;
  return IsHalf(problem.dtype) ||
         (problem.pass == ConvPass::kInputGrad && of_group > kFirstCacheFloats);
}

inline bool HasChannelsInnermost(const ConvProblem& problem) {
  return MustPack(problem) || std::abs(PhasedConv(problem).filter.channel) < problem.shape.taps();
}

inline BlockLayout FilterLayout(const ConvProblem& problem, std::int64_t rows) {
  const PhasedConv conv(problem);
  const BoxDims sizes = PixelDims({rows, 0, problem.filter.sizes.spatial});
  return {problem.dtype, conv.source_channels,   conv.filter.channel,
          sizes,         PixelDims(conv.filter), PackedStrides(sizes, conv.source_channels)};
}

/// `tiling` is cut as `design` says.
std::shared_ptr<const ConvKernel> MakeKernel(const ConvProblem& problem,
                                             std::shared_ptr<const Tiling> tiling,
                                             const Design& design, int tasks);

}  // namespace phi::inline v1::cpu::planar
