// The built-in ops. Internal.
#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1 {

void DefineElementwiseOps(Registry& registry);
void DefineConvOps(Registry& registry);
void DefineMatmulOps(Registry& registry);
void DefineQuantizeOps(Registry& registry);
void DefineNormOps(Registry& registry);

/// A sample in which the op's first inputs are float32 tensors of these shapes.
inline std::string FloatSample(const OpDef& op, List<Dims> shapes) {
  std::string sample;
  for (std::size_t i = 0; i < std::min(op.inputs.size(), shapes.size()); ++i)
    sample += (i > 0 ? " " : "") + op.inputs[i].name + "=float32" + ToString(shapes[i]);
  return sample;
}

}  // namespace phi::inline v1
