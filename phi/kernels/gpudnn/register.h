#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1::gpudnn {

void RegisterConvKernels(Registry& registry);

/// Of the cuDNN that is loaded; 0 if there is none.
std::size_t Version();

}  // namespace phi::inline v1::gpudnn
