#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1 {

/// The registry that every call uses. It holds the built-in ops and kernels from its first use.
PHI_API Registry& GlobalRegistry();

}  // namespace phi::inline v1
