// Moves a block of a tensor, of any dtype and strides, to and from channels-last scratch.
//
// This is the only code of the CPU convolutions that knows about layouts and 16-bit floats.
#pragma once

#include "phi/kernels/common/window/tiling.h"

namespace phi::inline v1::cpu {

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
};

/// For scratch that is channels-first, with `pitch` between its channels. The roles are swapped:
/// the block's channels are the pixels of a row, or of several rows if those follow each other.
BlockLayout PlanarLayout(DType dtype, std::int64_t channels, std::int64_t channel_stride,
                         std::int64_t pitch, BoxDims sizes, const BoxDims& strides,
                         const BoxDims& scratch_strides, std::int64_t residual_channel_stride = 0,
                         const BoxDims& residual_strides = {});

/// What packing or unpacking the block is expected to take.
double MoveCycles(const BlockLayout& block, bool unpacks = false);

enum class ChannelTail : std::uint8_t {
  kExact,
  /// Zeros follow the last channel, up to a whole vector.
  kZeroFilled,
};

/// `scratch` holds the dtype's compute type.
void PackBlock(const BlockLayout& block, const void* tensor, void* scratch, ChannelTail tail);
/// Each pixel of `scratch` is read in whole vectors. The epilogue's pointers are those of the
/// block's first element, and it may be applied to the scratch on the way.
void UnpackBlock(const BlockLayout& block, void* scratch, void* tensor, Epilogue epilogue = {});

/// Copies channels of a box's patch, with zeros for its padding. `source` points at the first.
void LoadPatch(const Tiling& tiling, const Box& box, DType dtype, const ConvDims& strides,
               const void* source, std::int64_t channels, std::int64_t pitch, void* patch);
double PatchCycles(const Tiling& tiling, DType dtype, const ConvDims& strides,
                   std::int64_t channels, std::int64_t pitch);

}  // namespace phi::inline v1::cpu
