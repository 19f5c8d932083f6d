// A filter that is large beside its image may have outer taps that only ever meet padding.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1 {

/// `offer`'s kernels for the problem, or for the part of its filter that meets the image if their
/// estimate is less. A GPU's filter gradient is never cropped.
ConvOffer OfferCropped(const ConvProblem& problem, Context& context,
                       ConvOffer (*offer)(const ConvProblem&, Context&));

}  // namespace phi::inline v1
