// The built-in ops. Internal.
#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1 {

void DefineElementwiseOps(Registry& registry);
void DefineConvOps(Registry& registry);
void DefineMatmulOps(Registry& registry);
void DefineQuantizeOps(Registry& registry);
void DefineNormOps(Registry& registry);

}  // namespace phi::inline v1
