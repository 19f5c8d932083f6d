// Dense convolutions on Hopper, with the filter streamed through shared memory.
//
// The product is [result channel, source channel] by [source channel, column], once for each tap.
// A patch holds one line of 128 bytes for each position, and the columns are a run of its lines.
// So a tap is only a shift of the run, and the source is read once for all the taps that share a
// patch. Columns that fall on the patch's margin are computed and dropped.
//
// A block's warps have fixed roles. Two warpgroups multiply, and leave a tile in shared memory. One
// warp keeps a ring of patches and a ring of weights full. Three store the tile, in any layout,
// while the next one is computed. Where the tile is a box of a channels-last image, TMA does that.
// A tile of floats would leave the rings too little room. So in TF32 the three warps only list
// where each column goes, and the warpgroups store their own sums, each 8 lanes filling a sector.
// If the channels lie first, each warp transposes its sums through a small buffer for that.
#pragma once

#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/arch/tma.h"
#include "phi/kernels/gpu/conv/launched_kernel.h"
#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

struct Sm90Params {
  static constexpr int kThreads = 384;
  static constexpr int kProductWarps = 8;
  static constexpr int kLineBytes = TensorMap::kLineBytes;
  /// Of one warpgroup. A line of a 16-bit tile has as many channels, and a vec of it so many.
  static constexpr int kGroupRows = 64;
  static constexpr int kVecChannels = 8;
  static constexpr int kMinColumns = 64;
  static constexpr int kMaxColumns = 256;
  static constexpr int kColumnStep = 16;
  static constexpr int kMaxStages = 8;
  static constexpr int kBarrierBytes = (4 * kMaxStages + 2) * 8;
  static constexpr int kMaxSteps = 128;
  static constexpr int kMaxPhases = 64;

  /// One tap.
  struct Step {
    /// Where its patch starts, from the box's first source position.
    std::array<std::int16_t, kConvAxes> origin;
    /// The patch's line for the first column.
    std::int16_t line;
    bool opens_patch;
    /// Along the width, for the first folded phase.
    std::int16_t x_tap;
    /// Of the depth and height.
    int filter_offset;
  };

  struct Phase {
    std::int16_t first_step;
    std::int16_t steps;
    /// The result position of the first cell.
    std::array<std::int16_t, kConvAxes> first;
  };

  /// The result, or the residual.
  struct Image {
    /// Set if `moves_boxes`.
    TensorMap map;
    void* data;
    IntDims strides;
    int channel_stride;
    /// A pixel's channels can be moved 16 bytes at a time.
    bool has_vecs;
  };

  /// Where a column of floats goes, in elements.
  struct Destination {
    static constexpr int kNowhere = INT32_MIN;

    int result;
    int residual;
  };

  /// A warp's buffer has 16 rows of floats, so far apart.
  static constexpr int kBufferPitch = kWarpSize + 8;
  static constexpr int kBufferBytes = kProductWarps * 16 * kBufferPitch * sizeof(float);

  /// One dim of the packing kernel's index.
  struct Digit {
    Divisor below;
    Divisor size;
  };

  void Bind(const ConvImages& images);
  /// Returns false if `filter` must be packed.
  bool BindFilterInPlace();
  PHI_INLINE int weight_bytes() const { return rows * kLineBytes; }

  TensorMap source;
  /// As [result channel][tap][source channel], if it `may_read_filter` where it lies.
  TensorMap filter_map;
  Image result;
  Image residual;
  bool may_read_filter;
  bool reads_filter;
  /// Whether TMA can move the tile, and the bytes of a box: the tile's lines for 64 channels.
  bool moves_boxes;
  int box_bytes;
  /// A patch's dims, innermost first, are width, batch, height and depth, or have the first two
  /// swapped.
  bool batch_is_innermost;
  /// In source positions, from box to box.
  IntDims source_steps;
  BoxDivisor boxes;

  /// A job is a phase and a block of result channels, and a tile is a job's part of a box.
  int tiles;
  Divisor jobs;
  Divisor grid;
  Divisor phase_count;
  /// A bundle is one group, or several narrow ones with zeros between their weights.
  Divisor bundle_blocks;
  int bundle_sources;
  int bundle_results;
  int results;
  /// A chunk is the source channels of one line.
  int chunks;

  /// 128 if the warpgroups share their columns, and 64 if they share their rows.
  int rows;
  /// Of one warpgroup.
  int columns;
  /// In the patch, from each 8 columns to the next 8.
  int group_bytes;
  /// Each 8 rows are a vector of channels, in one of 2^fold_log2 phases along the width.
  int fold_log2;

  /// A tile's result pixels, the result positions between them, and the columns between its cells.
  BoxDivisor pixels;
  IntDims extents;
  IntDims pixel_steps;
  IntDims column_steps;
  IntDims result_sizes;

  /// Shared memory holds the patches, the weights, the tile, and the barriers. For floats, the
  /// destinations and the buffers are in the place of the tile.
  int patch_bytes;
  int patch_pitch;
  int patch_stages;
  int weight_stages;
  int weights_offset;
  int tile_offset;
  int barriers_offset;

  /// For packing: pairs of vectors, steps and rows, in the order that they have in the filter.
  std::array<Digit, 3> digits;
  Divisor chunk_pairs;
  int packed_vecs;
  Divisor group_sources;
  Divisor group_results;
  int filter_group_stride;
  int filter_source_stride;
  int filter_result_stride;
  int filter_x_stride;
  int x_taps;

  int step_count;
  std::array<Phase, kMaxPhases> phases;
  std::array<Step, kMaxSteps> steps;

  Epilogue epilogue;
  const void* filter;
  /// The packed weights: [block][phase][chunk][step][row][swizzled line].
  void* workspace;
};

static_assert(sizeof(Sm90Params) <= 4096);

/// Unless it was compiled for sm_90a, no block of kThreads fits on a multiprocessor.
KernelFunction<Sm90Params> Sm90Function(DType dtype);
/// It takes a thread for each of the `packed_vecs`.
KernelFunction<Sm90Params> PackSm90WeightsFunction(DType dtype);

}  // namespace phi::inline v1::gpu
