// The kernels of one instruction set that normalise rows.
#pragma once

#include "phi/kernels/common/reduce/axis_view.h"

namespace phi::inline v1::cpu {

std::shared_ptr<const Kernel> MakeSoftmax(const Problem& problem, Context& context);
std::shared_ptr<const Kernel> MakeLayerNorm(const Problem& problem, Context& context);

}  // namespace phi::inline v1::cpu
