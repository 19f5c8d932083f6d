// The reductions of one instruction set.
#pragma once

#include "phi/kernels/common/candidate.h"

namespace phi::inline v1::cpu {

std::shared_ptr<const Kernel> MakeReduction(const Problem& problem, Context& context);

}  // namespace phi::inline v1::cpu
