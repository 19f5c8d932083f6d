#pragma once

#include "phi/phi.h"

namespace example {

/// Defines max_pool2d, on [batch, channel, height, width], and gives it float32 kernels.
void AddMaxPool(phi::Registry& registry);

}  // namespace example
