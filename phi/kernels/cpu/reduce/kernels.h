// The reductions of one instruction set.
#pragma once

#include "phi/kernels/common/reduce/axis_view.h"

namespace phi::inline v1::cpu {

std::shared_ptr<const Kernel> MakeAbsMax(const Problem& problem, Context& context);

}  // namespace phi::inline v1::cpu
