// What the algorithms for a forward pass or an input gradient share.
//
// For each box, a task loads a patch of the source, has the algorithm compute a tile of the result
// from it, and stores the tile through the epilogue. Patches and tiles are channels-last.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/window/block_layout.h"

namespace phi::inline v1::cpu {

/// No task's scratch is larger, whatever the problem.
inline constexpr std::int64_t kMaxScratchBytes = std::int64_t{15} << 20;

/// Below this, a box's fixed costs outweigh an even share.
inline constexpr std::int64_t kMinBoxCells = 24;

/// Whether a patch with the source's spacing could hold a window. The sizes of a larger one, which
/// huge dilations over padding can make, need not fit in 64 bits.
inline bool SuitsDensePatch(const ConvShape& shape) {
  double pixels = 1;
  for (const ConvAxis& axis : shape.axes) pixels *= Times(axis.window());
  return pixels <= 1 << 22;
}

/// The source pixels that a box takes room for in the cache. In place, what lies between the taps
/// is never touched.
inline std::int64_t CachedPixels(const Tiling& tiling, const ConvShape& shape, bool in_place) {
  const std::int64_t patch = Volume(tiling.patch_sizes());
  return in_place ? std::min(patch, Volume(tiling.extents()) * shape.taps()) : patch;
}

/// Of the taps of all the cells along an axis, those that meet the image and not its padding.
inline double ShareInside(const TiledAxis& axis) {
  double inside = 0;
  for (const std::int64_t offset : axis.offsets) {
    const Range cells = Inside(offset, axis.stride, axis.cells(), axis.source_size);
    inside += Times(cells.end - cells.begin);
  }
  return inside / Times(axis.cells(), axis.offsets.size());
}

/// Memory that is read next, and that an algorithm may fetch while it computes.
struct Upcoming {
  /// The part of a packed channels-last image from `offset` on that a box of `sizes` spans; or
  /// nothing, if most of that is not in the box.
  static Upcoming InImage(const ConvTensor& image, DType dtype, const void* data,
                          std::int64_t offset, const BoxDims& sizes);

  const void* start = nullptr;
  std::int64_t bytes = 0;
};

class TiledConv {
 public:
  struct Work {
    const ConvArgs& args;
    Box box;
    std::int64_t box_index;
    std::int64_t slab;
    /// This tile's channels, within the slab's.
    Range channels;
    const void* patch;
    void* tile;
    const void* filter;
    /// For each phase, its pixels.
    std::span<const std::span<Site>> sites;
    void* scratch;
    /// As Prepare left it.
    void* shared;
    /// Otherwise the patch and the scratch are as the last call left them.
    bool is_new_patch;
    /// The tile is the result, and its vectors may be streamed to it.
    bool streams;
    Upcoming upcoming;
    /// Its pointers are those of the tile's first element.
    Epilogue epilogue;
  };

  TiledConv(const ConvProblem& given, int threads)
      : problem(given), conv(given), tiling(given), tasks(TasksFor(given, threads)) {}
  virtual ~TiledConv() = default;

  /// Writes one of the filter_parts of the packed filter.
  virtual void PackFilter(std::int64_t part, const void* filter, void* packed) const = 0;
  /// The reverse, for all the parts. Null unless they have every weight's bits, and nothing reads
  /// the filter itself.
  virtual std::function<void(const void* packed, void* filter)> FilterUnpacker() const {
    return nullptr;
  }
  /// Empty, or all that the packed filter depends on, besides the pass, the groups and the filter.
  virtual std::string PackedLayout() const { return {}; }
  /// Runs before the first box. `shared` has shared_bytes.
  virtual void Prepare(const ConvArgs& /*args*/, const void* /*filter*/, void* /*shared*/) const {}
  virtual void Compute(const Work& work) const = 0;
  /// Of all the calls to Compute for the largest box and one slab, and of those to PackFilter.
  virtual double BoxCycles() const = 0;
  virtual double PackingCycles() const = 0;

  std::int64_t slabs() const { return CeilDiv(conv.groups * conv.result_channels, slab_results); }
  std::int64_t blocks() const { return CeilDiv(slab_results, block_results); }
  std::int64_t items() const { return tiling.boxes() * slabs() * blocks(); }
  /// Of the result, for the compute type: its vectors can be written where they belong.
  bool CanWriteInPlace(int lanes) const;
  /// For an algorithm that can add a bias and a residual, and activate, as it writes any number of
  /// channels in place. If it `rounds`, it can write 16-bit floats too.
  void FuseIfPossible(bool rounds);
  bool CanReadInPlace() const;
  /// Whether the source's channels lie as a patch's do, with no conversion.
  bool IsSourceAsPatch() const;
  /// Cuts the boxes until `fits` and the tasks have even shares, and then sets the strides.
  void Cut(const std::function<bool()>& fits);

  ConvProblem problem;
  PhasedConv conv;
  Tiling tiling;
  int tasks;
  /// A slab is a range of source channels and the result channels that they alone feed.
  std::int64_t slab_sources = conv.source_channels;
  std::int64_t slab_results = conv.result_channels;
  /// A tile has this many of them.
  std::int64_t block_results = 0;
  std::int64_t patch_pitch = conv.source_channels;
  std::int64_t tile_pitch = 0;
  bool streams_result = kVectorsStreamWell && IsWorthStreaming(problem, tasks);
  /// With pairs of channels, patch_pitch counts words.
  Pairing pairing = Pairing::kNone;
  bool reads_in_place = false;
  bool writes_in_place = false;
  /// Compute applies all of the epilogue but an activation that is not quick.
  bool fuses_epilogue = false;
  bool needs_sites = true;
  BoxDims patch_strides = {};
  BoxDims tile_strides = {};
  std::int64_t filter_parts = 0;
  std::int64_t filter_bytes = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t shared_bytes = 0;
};

/// A 1x1 filter sees only a list of pixels, which can then be cut anywhere.
ConvProblem WithOneAxis(ConvProblem problem);

/// Why no algorithm can take the problem, or null.
const char* TiledConvObstacle(const ConvProblem& problem);

ConvOffer OfferTiledConv(std::shared_ptr<const TiledConv> algorithm);

}  // namespace phi::inline v1::cpu
