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

enum class ChannelTail : std::uint8_t {
  kExact,
  /// Zeros follow the last channel, up to a whole vector.
  kZeroFilled,
};

/// `scratch` holds the dtype's compute type.
void PackBlock(const BlockLayout& block, const void* tensor, void* scratch, ChannelTail tail);
/// Each pixel of `scratch` is read in whole vectors. The epilogue's pointers are those of the
/// block's first element.
void UnpackBlock(const BlockLayout& block, const void* scratch, void* tensor,
                 const Epilogue& epilogue = {});

/// Copies channels of a box's patch, with zeros for its padding. `source` points at the first.
void LoadPatch(const Tiling& tiling, const Box& box, DType dtype, const ConvDims& strides,
               const void* source, std::int64_t channels, std::int64_t pitch, void* patch);

}  // namespace phi::inline v1::cpu
