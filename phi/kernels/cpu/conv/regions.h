// Where most taps meet only padding, different parts of the result need different taps.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::cpu {

/// Cuts a forward pass or an input gradient into a few boxes of the result, each of which is then a
/// convolution for `offer` to crop.
ConvOffer OfferRegions(const ConvProblem& problem, Context& context,
                       ConvOffer (*offer)(const ConvProblem&, Context&));

}  // namespace phi::inline v1::cpu
