// Copies the operands of a Contraction that a kernel cannot take as they lie.

#pragma once

#include "phi/kernels/common/matmul/contraction.h"

namespace phi::inline v1::gpu {

/// What `prepare` offers with the fewest bytes copied. In a copy, a factor's terms or the result's
/// columns are neighbours, and each line of them is aligned.
Offer OfferWithCopies(const Contraction& problem, Context& context,
                      Offer (*prepare)(const Contraction&, Context&));

}  // namespace phi::inline v1::gpu
