#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1::gpudnn {

void RegisterConvKernels(Registry& registry);

}  // namespace phi::inline v1::gpudnn
