// The GPU backend's convolution candidates.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpu {

/// Why none of the next five candidates can take the problem, or null.
const char* DepthwiseObstacle(const ConvProblem& problem);

/// A small depthwise filter, channels-last.
ConvOffer OfferDepthwiseNhwc(const ConvProblem& problem, Context& context);

/// A depthwise filter with a large stride, channels-first.
ConvOffer OfferDepthwiseLargeStride(const ConvProblem& problem, Context& context);

/// One filter for each channel.
ConvOffer OfferDepthwiseTiled(const ConvProblem& problem, Context& context);

/// Any depthwise filter, a thread for each element.
ConvOffer OfferDepthwiseDirect(const ConvProblem& problem, Context& context);

/// A large depthwise filter, on tensor cores.
ConvOffer OfferDepthwiseToeplitz(const ConvProblem& problem, Context& context);

/// Tensor cores on tiles that are gathered from any layout.
ConvOffer OfferIgemmMultistage(const ConvProblem& problem, Context& context);
/// The same for a packed channels-last filter gradient, which it leaves in float32.
ConvOffer OfferIgemmMultistageSums(const ConvProblem& problem, Context& context);

/// Tensor cores on fragments from global memory, for layers that take microseconds.
ConvOffer OfferIgemmSlicedK(const ConvProblem& problem, Context& context);

/// Tensor cores on a patch of the image, with the filter resident in shared memory.
ConvOffer OfferIgemmSmallFilter(const ConvProblem& problem, Context& context);

/// Hopper's tensor cores on a patch of the image, with the filter streamed past it.
ConvOffer OfferIgemmSm90(const ConvProblem& problem, Context& context);

/// OfferIgemmSm90's part for filter gradients, once it has checked the GPU and the dtype.
ConvOffer OfferIgemmSm90FilterGrad(const ConvProblem& problem, Context& context);

/// One tap, through cuBLASLt.
ConvOffer OfferPointwise(const ConvProblem& problem, Context& context);

/// Windows that tile an image of few channels.
ConvOffer OfferPatchifyGemm(const ConvProblem& problem, Context& context);

/// float32 3x3 filters, through cuBLASLt.
ConvOffer OfferWinograd(const ConvProblem& problem, Context& context);

/// Any float32 filter of one group, through cuBLASLt.
ConvOffer OfferIm2colGemm(const ConvProblem& problem, Context& context);

/// Any convolution, as an implicit GEMM with 64-bit offsets and no tensor cores.
ConvOffer OfferFallbackConv(const ConvProblem& problem, Context& context);

}  // namespace phi::inline v1::gpu
