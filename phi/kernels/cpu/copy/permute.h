// A copy between two layouts of one dtype, whose inner dims are short.
#pragma once

#include "phi/kernels/common/elementwise/iteration_space.h"

namespace phi::inline v1::cpu {

/// Null if `space` is no such copy.
std::shared_ptr<const Kernel> MakePermute(const IterationSpace& space, int threads);

}  // namespace phi::inline v1::cpu
