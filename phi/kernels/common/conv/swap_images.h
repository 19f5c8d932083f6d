// At stride 1, a filter gradient's two images can trade places, if the filter is transposed and
// flipped.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1 {

bool CanSwapImages(const ConvShape& shape);

/// `offer`'s kernels for the swapped problem, made to serve this one.
ConvOffer OfferWithSwappedImages(const ConvProblem& problem, Context& context,
                                 ConvOffer (*offer)(const ConvProblem&, Context&));

}  // namespace phi::inline v1
