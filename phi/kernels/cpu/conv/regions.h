// Where most taps meet only padding, different parts of the result need different terms.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::cpu {

/// Cuts the result into a few boxes, each of which is then a convolution for `offer`. A filter
/// gradient's box reads only part of the output, and `offer` crops the filter of any other.
ConvOffer OfferRegions(const ConvProblem& problem, Context& context,
                       ConvOffer (*offer)(const ConvProblem&, Context&));

}  // namespace phi::inline v1::cpu
