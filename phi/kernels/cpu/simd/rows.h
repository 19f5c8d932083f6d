// The kernels of one instruction set that reduce along an axis.
#pragma once

#include "phi/kernels/funcs/row_problems.h"

namespace phi::inline v1::cpu {

std::shared_ptr<const Kernel> MakeSoftmax(const Problem& problem, Context& context);
std::shared_ptr<const Kernel> MakeLayerNorm(const Problem& problem, Context& context);
std::shared_ptr<const Kernel> MakeAbsMax(const Problem& problem, Context& context);

}  // namespace phi::inline v1::cpu
