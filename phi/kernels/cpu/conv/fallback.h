#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::cpu {

/// Any convolution, one result at a time, with no workspace.
ConvOffer OfferFallback(const ConvProblem& problem, Context& context);

/// OfferWithSwappedImages, which pads the output's gradient with zeros. The loop nest computes
/// again the weights that a NaN reached only through those.
ConvOffer OfferSwappedAndRepaired(const ConvProblem& problem, Context& context,
                                  ConvOffer (*offer)(const ConvProblem&, Context&));

}  // namespace phi::inline v1::cpu
