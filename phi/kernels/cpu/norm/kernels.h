// The kernels of one instruction set that normalise.
#pragma once

#include "phi/kernels/common/candidate.h"

namespace phi::inline v1::cpu {

std::shared_ptr<const Kernel> MakeSoftmax(const Problem& problem, Context& context);
std::shared_ptr<const Kernel> MakeLayerNorm(const Problem& problem, Context& context);
std::shared_ptr<const Kernel> MakeRowNorm(const Problem& problem, Context& context);
std::shared_ptr<const Kernel> MakeChannelNorm(const Problem& problem, Context& context);

}  // namespace phi::inline v1::cpu
