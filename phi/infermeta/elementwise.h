// Output descriptions of elementwise ops, from promoted inputs. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The broadcast shape, in the memory order of the first input that has all of it, and the last
/// input's dtype.
TensorMeta InferElementwise(List<TensorMeta> inputs, const AttributeMap& attributes);

/// The shape of prelu's alpha, at the rank of x.
Dims SlopeShape(const TensorMeta& x, const AttributeMap& attributes);

/// A gradient has the shape and memory order of its input. A host scalar has none.
TensorMeta InferGradientOf(const TensorMeta& input);

constexpr bool MayBeEqual(std::int64_t a, std::int64_t b) {
  return a == b || a == kUnknownDim || b == kUnknownDim;
}

/// Throws unless `input` is absent or has `shape`, as far as the two are known.
void RequireShape(std::string_view name, const TensorMeta& input, const Dims& shape);

}  // namespace phi::inline v1
