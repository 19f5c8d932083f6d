#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpudnn {

/// The cuDNN engines that keep the context's promises, in the order of cuDNN's heuristics: the
/// first that builds, or several for tuning. The problem is as BuildGraph needs it.
ConvOffer OfferEngines(const ConvProblem& problem, Context& context);

}  // namespace phi::inline v1::gpudnn
