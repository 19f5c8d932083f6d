#include "phi/kernels/gpu/register.h"

#include "phi/kernels/common/matmul/candidate.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/staging.h"
#include "phi/kernels/gpu/runtime/cublaslt.h"

namespace phi::inline v1::gpu {
namespace {

template <auto kPrepare>
Offer WithCopies(const Contraction& problem, Context& context) {
  return OfferWithCopies(problem, context, kPrepare);
}

Offer OfferFinishedBlas(const Contraction& problem, Context& context) {
  if (!problem.epilogue.empty() && IsGemmEpilogue(problem.epilogue)) {
    if (Offer fused = OfferBlas(problem, context); !fused.kernels.empty()) return fused;
  }
  return OfferWithEpiloguePass(problem, context, WithCopies<OfferBlas>);
}

Offer OfferAlignedTiles(const Contraction& problem, Context& context) {
  return problem.HasAlignedTerms(kLineAlignment)
             ? OfferInt8Mma(problem, context)
             : Offer::Decline("the terms do not lie in aligned lines");
}

}  // namespace

void RegisterMatmulKernels(Registry& registry) {
  const ContractionCandidate general{"fallback", OfferFallbackProduct, 0, /*last_resort=*/true};
  AddFloatContractions(registry, Backend::kGpu,
                       {{"few_terms", OfferFewTerms, 20},
                        {"thin_batch", OfferThinBatch, 20},
                        {"cublaslt", OfferFinishedBlas, 10},
                        general});
  constexpr int kByEstimate = 20;
  AddInt8Contractions(registry, Backend::kGpu,
                      {{"int8_direct", WithCopies<OfferInt8Direct>, kByEstimate},
                       {"int8_sm90", WithCopies<OfferInt8Sm90>, kByEstimate},
                       {"int8_mma", WithCopies<OfferAlignedTiles>, kByEstimate},
                       {"int8_small_window", OfferInt8SmallWindow, kByEstimate},
                       {"int8_dp4a", OfferInt8Dp4a, kByEstimate},
                       {"int8_mma_strided", OfferInt8Mma, 10},
                       general});
}

}  // namespace phi::inline v1::gpu
