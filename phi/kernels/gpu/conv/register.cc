#include "phi/kernels/gpu/register.h"

#include "phi/kernels/funcs/conv_candidate.h"
#include "phi/kernels/gpu/conv/candidates.h"

namespace phi::inline v1::gpu {
namespace {

// Where cuDNN's tiles would be mostly padding, or its changes of layout would cost more than its
// arithmetic.
bool IsThin(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  if (std::min(shape.group_in_channels(), shape.group_out_channels()) <= 32) return true;
  if (problem.pass == ConvPass::kFilterGrad || problem.source().order() == ChannelOrder::kLast ||
      shape.taps() == 1)
    return false;
  const bool upsamples = problem.pass == ConvPass::kInputGrad &&
                         std::ranges::all_of(shape.axes, [](const ConvAxis& axis) {
                           return axis.window() <= axis.stride;
                         });
  return problem.filter.elements() <= (upsamples ? 1 << 17 : 40 << 10);
}

template <bool kThin>
ConvOffer OfferResidentIf(const ConvProblem& problem, Context& context) {
  if (IsThin(problem) != kThin)
    return ConvOffer::Decline(kThin ? "the filter is large"
                                    : "the same kernel serves it as 'thin'");
  return OfferResident(problem, context);
}

}  // namespace

// cuDNN's priority is 50.
void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kGpu,
                    {{"sliding", OfferSliding, 97},
                     {"wide_stride", OfferWideStride, 96},
                     {"banded", OfferBanded, 95},
                     {"depthwise", OfferDepthwise, 90},
                     {"thin", OfferResidentIf<true>, 70},
                     {"streamed", OfferStreamed, 30},
                     {"resident", OfferResidentIf<false>, 20},
                     {"general_gemm", OfferGeneralConv, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::gpu
