// The convolution candidates of one instruction set.
#pragma once

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1::cpu {

/// Any convolution, as a product of its windows where they lie.
ConvOffer OfferDirect(const ConvProblem& problem, Context& context);
ConvOffer OfferDirectFilterGrad(const ConvProblem& problem, Context& context);

/// The same on pairs of bfloat16s, with AVX-512 BF16 or AMX.
ConvOffer OfferDirectBFloat16(const ConvProblem& problem, Context& context);
ConvOffer OfferPairedFilterGrad(const ConvProblem& problem, Context& context);

/// Why the next two cannot take the problem, or null.
const char* InPlaceDepthwiseObstacle(const ConvProblem& problem);

/// Depthwise and channels-last, in bands of rows or a pixel at a time.
ConvOffer OfferDepthwiseNhwc(const ConvProblem& problem, Context& context);
ConvOffer OfferDepthwiseUnipass(const ConvProblem& problem, Context& context);

/// The filter gradient of groups that are one vector wide, channels-last.
ConvOffer OfferGroupedFilterGrad(const ConvProblem& problem, Context& context);

/// Depthwise, and groups narrower than a vector.
ConvOffer OfferDepthwisePacked(const ConvProblem& problem, Context& context);

/// Any forward pass or input gradient, with vectors along the pixels.
ConvOffer OfferPlanar(const ConvProblem& problem, Context& context);

/// With no padding, by dot products along the channels or the pixels.
ConvOffer OfferDotConv(const ConvProblem& problem, Context& context);

/// An input gradient whose source is small beside its filter.
ConvOffer OfferScatter(const ConvProblem& problem, Context& context);

/// One by one, channels-first.
ConvOffer OfferPointwise(const ConvProblem& problem, Context& context);

/// A result with too few channels to fill a vector.
ConvOffer OfferGemmCol2im(const ConvProblem& problem, Context& context);

/// The filter gradient between a few channels and many, channels-first.
ConvOffer OfferIm2colFilterGrad(const ConvProblem& problem, Context& context);

/// Three by three, stride 1.
ConvOffer OfferWinograd(const ConvProblem& problem, Context& context);

/// Three taps or more along some axis, stride 1.
ConvOffer OfferOneAxisWinograd(const ConvProblem& problem, Context& context);

}  // namespace phi::inline v1::cpu
