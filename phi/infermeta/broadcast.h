// NumPy's broadcasting, with Paddle's `axis`. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The `axis` attribute, or -1 for an op without one.
std::int64_t BroadcastAxis(const AttributeMap& attributes);

struct Broadcast {
  Dims shape;
  /// For each operand, the dim of `shape` that its dim 0 lies on.
  std::vector<int> first_dims;
};

/// Operands of lower rank start at dim `axis`; a negative one counts from their rightmost place.
Broadcast BroadcastOperands(List<TensorMeta> operands, std::int64_t axis);

/// The strides of `operand` over `shape`: 0 along every dim that it is repeated on.
Dims BroadcastStrides(const TensorMeta& operand, int first_dim, const Dims& shape);

}  // namespace phi::inline v1
