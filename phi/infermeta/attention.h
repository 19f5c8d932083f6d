// The sizes of scaled dot-product attention. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

enum AttentionInput : std::uint8_t { kQuery, kKey, kValue, kScoreBias, kScoreMask };

struct AttentionGeometry {
  /// Accepts unknown dims. Throws InvalidArgumentError.
  AttentionGeometry(List<TensorMeta> inputs, const AttributeMap& attributes);

  /// Of a stack of such matrices, one for each head.
  Dims Stack(std::int64_t rows, std::int64_t columns) const;

  /// Every dim but the last two.
  Dims heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t depth;
  std::int64_t value_depth;
  double scale;
};

std::vector<TensorMeta> InferAttention(List<TensorMeta> inputs, const AttributeMap& attributes);

}  // namespace phi::inline v1
