// What the algorithms for a filter gradient share.
//
// The filter is cut into blocks, and the pixels into splits if there are too few blocks for the
// tasks. For each box of its split, a task loads a patch of the input and a tile of the output
// gradient, and has the algorithm add their products to the block's sums. Splits are added in
// order.
#pragma once

#include "phi/kernels/cpu/conv/tiled_conv.h"

namespace phi::inline v1::cpu {

class TiledFilterGrad {
 public:
  /// Channels of the input and of the output, counted through all groups.
  struct Block {
    Range inputs;
    Range outputs;
  };

  struct Work {
    Box box;
    Block block;
    const void* patch;
    /// Panels of panel_width channels, each packed as TileSizes gives.
    const void* tile;
    void* sums;
    void* scratch;
    /// Of the larger image.
    Upcoming upcoming;
    /// Otherwise the sums are to be overwritten, which only sums_in_place asks for.
    bool adds;
  };

  TiledFilterGrad(const ConvProblem& given, int threads)
      : problem(given), tiling(given), tasks(TasksFor(given, threads)) {}
  virtual ~TiledFilterGrad() = default;

  /// By default, blocks of block_inputs by all of the panels, within each group.
  virtual Block BlockAt(std::int64_t index) const;
  virtual void Accumulate(const Work& work) const = 0;
  /// Of Accumulate, for the largest box and block.
  virtual double BoxCycles() const = 0;
  virtual void StoreBlock(const Block& block, void* sums, const ConvArgs& args) const = 0;
  virtual double StoreCycles() const { return Times(sums_size, 5.0 / kLanes); }

  /// The block's first element in the result.
  void* ResultOf(const Block& block, const ConvArgs& args) const;
  /// Whole cells: the pixels past the output's edge are zeros.
  BoxDims TileSizes(const Box& box) const;
  /// Chooses the splits, and cuts the boxes until `fits`.
  void Cut(const std::function<bool()>& fits);

  ConvProblem problem;
  Tiling tiling;
  int tasks;
  std::int64_t blocks = 0;
  std::int64_t splits = 1;
  std::int64_t block_inputs = 0;
  std::int64_t patch_pitch = 0;
  std::int64_t panel_width = 0;
  /// The most panels that a block has.
  std::int64_t panels = 1;
  /// Of the samples, in both images.
  Pairing pairing = Pairing::kNone;
  /// The patch then has the input's strides, and the tile the output's.
  bool reads_patch_in_place = false;
  bool reads_tile_in_place = false;
  /// A block's sums are then its part of the result, which is neither cleared nor stored.
  bool sums_in_place = false;
  BoxDims patch_strides = {};
  /// The elements of a block's sums.
  std::int64_t sums_size = 0;
  std::int64_t scratch_bytes = 0;
  /// What a cell adds to each sum.
  std::int64_t terms_per_cell = 1;
};

std::shared_ptr<const TiledFilterGrad> MakeWinogradFilterGrad(const ConvProblem& problem,
                                                              int threads);
std::shared_ptr<const TiledFilterGrad> MakeOneAxisWinogradFilterGrad(const ConvProblem& problem,
                                                                     int threads);

ConvOffer OfferFilterGrad(std::shared_ptr<const TiledFilterGrad> algorithm);

/// The same offer, with `direct` to run after it if it raises the alarm.
ConvOffer WithDirectFallback(const ConvOffer& winograd, const ConvProblem& problem,
                             Context& context);

}  // namespace phi::inline v1::cpu
