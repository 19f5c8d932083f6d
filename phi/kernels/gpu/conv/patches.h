// A convolution whose windows tile the image, such as a vision transformer's first layer, is a
// pointwise one over a copy in which each window has become one pixel.
#pragma once

#include "phi/kernels/funcs/conv_problem.h"

namespace phi::inline v1::gpu {

/// `pointwise`'s kernels for that copy, made to serve the problem.
ConvOffer OfferAsPatches(const ConvProblem& problem, Context& context,
                         ConvOffer (*pointwise)(const ConvProblem&, Context&));

}  // namespace phi::inline v1::gpu
