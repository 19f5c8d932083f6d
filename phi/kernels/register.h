// The built-in kernels. Internal.
#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1 {

void RegisterKernels(Registry& registry);

/// The versions of the libraries that GPU kernels call. It loads them.
std::string DescribeGpuLibraries();

}  // namespace phi::inline v1
