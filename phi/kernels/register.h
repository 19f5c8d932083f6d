// The built-in kernels. Internal.
#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1 {

void RegisterKernels(Registry& registry);

}  // namespace phi::inline v1
