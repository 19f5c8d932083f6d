#pragma once

#include "phi/kernels/funcs/conv_problem.h"

namespace phi::inline v1::cpu {

/// Any convolution, one result at a time, with no workspace.
ConvOffer OfferLoopNest(const ConvProblem& problem, Context& context);

}  // namespace phi::inline v1::cpu
