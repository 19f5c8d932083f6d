// The GPU's kernels for a Contraction.

#pragma once

#include "phi/kernels/common/matmul/contraction.h"

namespace phi::inline v1::gpu {

/// What the fast kernels need of a pointer and of a pitch.
inline constexpr int kLineAlignment = 16;

/// Floats, as one strided batch of matrices, with no activation.
Offer OfferBlas(const Contraction& problem, Context& context);

/// 16-bit floats, as many small or thin matrices in any layout, with no epilogue.
Offer OfferThinBatch(const Contraction& problem, Context& context);

/// Any number of rows times one matrix of up to 8 by 8.
Offer OfferFewTerms(const Contraction& problem, Context& context);

/// `prepare`'s kernels for the plain product, each followed by the problem's epilogue.
Offer OfferWithEpiloguePass(const Contraction& problem, Context& context,
                            Offer (*prepare)(const Contraction&, Context&));

/// int8 on Hopper's warpgroups: one strided batch of matrices or a dense convolution, with aligned
/// lines of terms.
Offer OfferInt8Sm90(const Contraction& problem, Context& context);

/// int8 on any tensor core, with packed weights. Its terms are neighbours, or at most four to a
/// tap.
Offer OfferInt8Direct(const Contraction& problem, Context& context);

/// int8 on any tensor core, in any layout. It is several times faster with aligned terms.
Offer OfferInt8Mma(const Contraction& problem, Context& context);

/// int8 convolutions with few channels in each sum. The first is depthwise, with its weights in
/// registers.
Offer OfferInt8SmallWindow(const Contraction& problem, Context& context);
Offer OfferInt8Dp4a(const Contraction& problem, Context& context);

/// A thread for each result.
Offer OfferFallbackProduct(const Contraction& problem, Context& context);

}  // namespace phi::inline v1::gpu
