#include "phi/kernels/gpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/common/conv/crop_filter.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/estimate.h"
#include "phi/kernels/gpu/conv/layout/batches.h"

namespace phi::inline v1::gpu {
namespace {

template <ConvOfferer kOffer, ConvOfferer kOfferSums = nullptr>
ConvOffer InBatches(const ConvProblem& problem, Context& context) {
  return OfferInBatches(problem, context, kOffer, kOfferSums);
}

template <ConvOfferer kOffer>
ConvOffer Cropped(const ConvProblem& problem, Context& context) {
  return OfferCropped(problem, context, kOffer);
}

}  // namespace

void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(
      registry, Backend::kGpu,
      {{"depthwise_nhwc", InBatches<OfferDepthwiseNhwc>, kByEstimate},
       {"depthwise_large_stride", InBatches<OfferDepthwiseLargeStride>, kByEstimate},
       {"depthwise_toeplitz", InBatches<OfferDepthwiseToeplitz>, kByEstimate},
       {"depthwise_tiled", InBatches<OfferDepthwiseTiled>, kByEstimate},
       {"depthwise_direct", InBatches<OfferDepthwiseDirect>, kByEstimate},
       {"igemm_multistage", Cropped<InBatches<OfferIgemmMultistage, OfferIgemmMultistageSums>>,
        kByEstimate},
       {"igemm_sliced_k", Cropped<OfferIgemmSlicedK>, kByEstimate},
       {"igemm_sm90", InBatches<OfferIgemmSm90>, kByEstimate},
       {"igemm_small_filter", InBatches<OfferIgemmSmallFilter>, kByEstimate},
       {"patchify_gemm", InBatches<OfferPatchifyGemm>, kByEstimate},
       {"winograd", InBatches<OfferWinograd>, kByEstimate},
       {"pointwise_gemm", InBatches<OfferPointwise>, kByEstimate},
       {"im2col_gemm", InBatches<OfferIm2colGemm>, kByEstimate},
       {"fallback", OfferFallbackConv, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::gpu
