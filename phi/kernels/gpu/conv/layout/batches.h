// Lets a kernel take images that are too large for its 32-bit offsets, or for its workspace.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpu {

using ConvOfferer = ConvOffer (*)(const ConvProblem& problem, Context& context);

/// `offer`'s kernels for the whole problem, or else for a few batch items at a time. A 16-bit
/// filter gradient is then offered by `offer_sums`, if there is one, whose result is in float32.
ConvOffer OfferInBatches(const ConvProblem& problem, Context& context, ConvOfferer offer,
                         ConvOfferer offer_sums = nullptr);

}  // namespace phi::inline v1::gpu
