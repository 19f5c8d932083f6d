// Moves a block of a tensor, of any dtype and strides, to and from channels-last scratch.
//
// This is the only code of the CPU convolutions that knows about layouts and 16-bit floats.
#pragma once

#include "phi/kernels/cpu/window/block_layout.h"

namespace phi::inline v1::cpu {

enum class ChannelTail : std::uint8_t {
  kExact,
  /// Zeros follow the last channel, up to a whole vector. Paired channels get no such tail.
  kZeroFilled,
};

/// `scratch` holds the dtype's compute type.
void PackBlock(const BlockLayout& block, const void* tensor, void* scratch, ChannelTail tail);
/// Each pixel of `scratch` is read in whole vectors. The epilogue's pointers are those of the
/// block's first element, and it may be applied to the scratch on the way.
void UnpackBlock(const BlockLayout& block, void* scratch, void* tensor, Epilogue epilogue = {});

/// Copies channels of a box's patch, with zeros for its padding. `source` points at the first.
void LoadPatch(const Tiling& tiling, const Box& box, DType dtype, const ConvDims& strides,
               const void* source, std::int64_t channels, std::int64_t pitch, void* patch,
               Pairing pairing = Pairing::kNone);
double PatchCycles(const Tiling& tiling, DType dtype, const ConvDims& strides,
                   std::int64_t channels, std::int64_t pitch, Pairing pairing = Pairing::kNone);

}  // namespace phi::inline v1::cpu
