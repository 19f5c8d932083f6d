#pragma once

#include "phi/kernels/common/elementwise/iteration_space.h"

namespace phi::inline v1::gpu {

/// Copies argument 0 between any two dtypes and layouts.
std::shared_ptr<const Kernel> MakeCast(const IterationSpace& space, const Problem& problem,
                                       Context& context);

}  // namespace phi::inline v1::gpu
