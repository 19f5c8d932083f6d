// The operands of squeeze-and-excitation. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The inputs that follow x.
enum SqueezeExciteInput : std::uint8_t {
  kSqueezeWeight = 1,
  kSqueezeBias,
  kExciteWeight,
  kExciteBias,
};

/// Whether the attribute `gate` is `hardsigmoid`, and not `sigmoid`.
bool HasHardGate(const AttributeMap& attributes);

std::vector<TensorMeta> InferSqueezeExcite(List<TensorMeta> inputs, const AttributeMap& attributes);

}  // namespace phi::inline v1
