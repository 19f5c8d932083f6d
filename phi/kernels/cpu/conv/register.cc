#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/common/conv/crop_filter.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/conv/regions.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
namespace {

template <ConvRoutine Routines::*kRoutine>
ConvOffer OfferBest(const ConvProblem& problem, Context& context) {
  return OfferCropped(problem, context, CallForIsa<kRoutine>);
}

constexpr int kByEstimate = 10;

constexpr auto kAlgorithms = std::to_array<ConvCandidate>({
    {"depthwise_nhwc", OfferBest<&Routines::depthwise_nhwc>, kByEstimate},
    {"depthwise_unipass", OfferBest<&Routines::depthwise_unipass>, kByEstimate},
    {"depthwise_packed", OfferBest<&Routines::depthwise_packed>, kByEstimate},
    {"grouped_filter_grad", OfferBest<&Routines::grouped_filter_grad>, kByEstimate},
    {"pointwise_nchw", OfferBest<&Routines::pointwise>, kByEstimate},
    {"gemm_col2im", OfferBest<&Routines::gemm_col2im>, kByEstimate},
    {"im2col_filter_grad", OfferBest<&Routines::im2col_filter_grad>, kByEstimate},
    {"winograd", OfferBest<&Routines::winograd>, kByEstimate},
    {"winograd_1d", OfferBest<&Routines::winograd_1d>, kByEstimate},
    {"planar", OfferBest<&Routines::planar>, kByEstimate},
    {"dot", OfferBest<&Routines::dot_conv>, kByEstimate},
    {"scatter", OfferBest<&Routines::scatter>, kByEstimate},
    {"direct", OfferBest<&Routines::direct>, kByEstimate},
    {"direct_bf16", OfferBest<&Routines::direct_bf16>, kByEstimate},
});

ConvOffer OfferFastest(const ConvProblem& problem, Context& context) {
  ConvOffer fastest = ConvOffer::Decline("no algorithm takes one of its regions");
  for (const ConvCandidate& algorithm : kAlgorithms) {
    ConvOffer offer = algorithm.prepare(problem, context);
    if (!offer.kernels.empty() && offer.kernels[0]->workspace_bytes() <= problem.workspace_limit &&
        (fastest.kernels.empty() || offer.estimate.seconds < fastest.estimate.seconds))
      fastest = std::move(offer);
  }
  return fastest;
}

}  // namespace

void RegisterConvKernels(Registry& registry) {
  const auto by_regions = [](const ConvProblem& problem, Context& context) {
    return OfferRegions(problem, context, OfferFastest);
  };
  AddConvCandidates(registry, Backend::kCpu, kAlgorithms);
  AddConvCandidates(
      registry, Backend::kCpu,
      {{"regions", by_regions, kByEstimate}, {"fallback", OfferFallback, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
