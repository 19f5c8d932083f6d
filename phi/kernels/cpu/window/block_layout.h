// How a block lies in a tensor and in scratch, and the order in which it is walked.
#pragma once

#include "phi/kernels/common/window/tiling.h"

namespace phi::inline v1::cpu {

/// Which neighbours of a bfloat16 tensor share a word of scratch: channels, or positions along the
/// first dim. An odd last one is paired with zero.
enum class Pairing : std::uint8_t { kNone, kChannels, kOuter };

/// The sizes of a block in scratch.
constexpr BoxDims Paired(BoxDims sizes, Pairing pairing) {
  if (pairing == Pairing::kOuter) sizes[0] = (sizes[0] + 1) / 2;
  return sizes;
}

struct BlockLayout {
  DType dtype;
  std::int64_t channels;
  std::int64_t channel_stride;
  BoxDims sizes;
  BoxDims strides;
  BoxDims scratch_strides;
  // For unpacking only.
  std::int64_t residual_channel_stride = 0;
  BoxDims residual_strides = {};
  /// Whole lines of a float32 tensor are written around the cache. A fence must follow.
  bool streams = false;
  // For packing only.
  Pairing pairing = Pairing::kNone;
};

/// A block's whole pairs, by their first halves; or as float32, where they lie as words already.
BlockLayout WholePairsOf(BlockLayout block);

/// For scratch that is channels-first, with `pitch` between its channels. The roles are swapped:
/// the block's channels are the pixels of a row, or of several rows if those follow each other.
BlockLayout PlanarLayout(DType dtype, std::int64_t channels, std::int64_t channel_stride,
                         std::int64_t pitch, BoxDims sizes, const BoxDims& strides,
                         const BoxDims& scratch_strides, std::int64_t residual_channel_stride = 0,
                         const BoxDims& residual_strides = {});

/// What packing or unpacking the block is expected to take.
double MoveCycles(const BlockLayout& block, bool unpacks = false);

/// Pixels that are evenly spaced in the tensor. In scratch they are rows with a gap after each.
struct Strand {
  std::int64_t count;
  std::int64_t stride;
  std::int64_t residual_stride;
  std::int64_t pitch;
  std::int64_t row_length;
  std::int64_t row_gap;
};

/// As long as can be. The dims that it covers are set to 1 in `sizes`.
Strand LongestStrand(const BlockLayout& block, const BoxDims& residual_strides, BoxDims& sizes);

/// Calls visit(strand, tensor offset, residual offset, scratch offset).
template <class Visit>
void ForEachStrand(const BlockLayout& block, const BoxDims& residual_strides, const Visit& visit) {
  BoxDims sizes = block.sizes;
  const Strand strand = LongestStrand(block, residual_strides, sizes);
  ForEachIndex(sizes, [&](const BoxDims& at) {
    visit(strand, Dot(at, block.strides), Dot(at, residual_strides),
          Dot(at, block.scratch_strides));
  });
}

}  // namespace phi::inline v1::cpu
