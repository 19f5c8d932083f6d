// Output descriptions of the ops that move elements and compute nothing. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

enum class PadMode : std::uint8_t { kConstant, kReflect, kReplicate, kCircular };

/// What `pad` or `pad3d` adds to each dim. A constant padding may be negative, and then crops.
struct Padding {
  Padding(const TensorMeta& x, const AttributeMap& attributes);

  PadMode mode = PadMode::kConstant;
  Dims before;
  Dims after;
  TensorMeta result;
};

/// As in Paddle and PyTorch, concat passes over an input of shape [0], whatever the others' rank.
inline bool IsPlaceholder(const TensorMeta& x) { return x.shape == Dims{0}; }

int ConcatDim(List<TensorMeta> parts, const AttributeMap& attributes);
TensorMeta InferConcat(List<TensorMeta> parts, const AttributeMap& attributes);
/// By `sections` or `num`, whichever the op has.
std::vector<TensorMeta> InferSplit(List<TensorMeta> inputs, const AttributeMap& attributes);

/// Its `upscale_factor` or its `downscale_factor`.
std::int64_t ShuffleFactor(const AttributeMap& attributes);
/// `to_pixels` moves channels into blocks of pixels, and its opposite moves them back.
TensorMeta InferShuffle(const TensorMeta& x, const AttributeMap& attributes, bool to_pixels);

}  // namespace phi::inline v1
