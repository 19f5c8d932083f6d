#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/common/conv/crop_filter.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
namespace {

template <ConvRoutine Routines::*kRoutine>
ConvOffer OfferBest(const ConvProblem& problem, Context& context) {
  return OfferCropped(problem, context, CallForIsa<kRoutine>);
}

}  // namespace

void RegisterConvKernels(Registry& registry) {
  constexpr int kByEstimate = 10;
  AddConvCandidates(
      registry, Backend::kCpu,
      {{"depthwise_nhwc", OfferBest<&Routines::depthwise_nhwc>, kByEstimate},
       {"depthwise_unipass", OfferBest<&Routines::depthwise_unipass>, kByEstimate},
       {"depthwise_packed", OfferBest<&Routines::depthwise_packed>, kByEstimate},
       {"grouped_filter_grad", OfferBest<&Routines::grouped_filter_grad>, kByEstimate},
       {"pointwise_nchw", OfferBest<&Routines::pointwise>, kByEstimate},
       {"gemm_col2im", OfferBest<&Routines::gemm_col2im>, kByEstimate},
       {"im2col_filter_grad", OfferBest<&Routines::im2col_filter_grad>, kByEstimate},
       {"winograd", OfferBest<&Routines::winograd>, kByEstimate},
       {"planar", OfferBest<&Routines::planar>, kByEstimate},
       {"dot", OfferBest<&Routines::dot_conv>, kByEstimate},
       {"scatter", OfferBest<&Routines::scatter>, kByEstimate},
       {"direct", OfferBest<&Routines::direct>, kByEstimate},
       {"direct_bf16", OfferBest<&Routines::direct_bf16>, kByEstimate},
       {"fallback", OfferFallback, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
