#include "phi/kernels/gpu/register.h"

#include "phi/kernels/funcs/conv_candidate.h"
#include "phi/kernels/gpu/conv/candidates.h"

namespace phi::inline v1::gpu {
namespace {

// Where cuDNN's tiles would be mostly padding.
bool IsThin(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  return std::min(shape.group_in_channels(), shape.group_out_channels()) <= 32;
}

template <bool kThin>
ConvOffer OfferResidentIf(const ConvProblem& problem, Context& context) {
  if (IsThin(problem) != kThin)
    return ConvOffer::Decline(kThin ? "there are many channels on both sides"
                                    : "the same kernel serves it as 'thin'");
  return OfferResident(problem, context);
}

}  // namespace

// cuDNN's priority is 50.
void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kGpu,
                    {{"depthwise", OfferDepthwise, 90},
                     {"thin", OfferResidentIf<true>, 70},
                     {"resident", OfferResidentIf<false>, 20},
                     {"general_gemm", OfferGeneralConv, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::gpu
