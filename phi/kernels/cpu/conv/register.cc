#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
void RegisterConvKernels(Registry& registry) {
  constexpr int kByEstimate = 10;
  AddConvCandidates(
      registry, Backend::kCpu,
      {{"depthwise_nhwc", CallForIsa<&Routines::depthwise_nhwc>, kByEstimate},
       {"depthwise_unipass", CallForIsa<&Routines::depthwise_unipass>, kByEstimate},
       {"depthwise_packed", CallForIsa<&Routines::depthwise_packed>, kByEstimate},
       {"grouped_filter_grad", CallForIsa<&Routines::grouped_filter_grad>, kByEstimate},
       {"pointwise_nchw", CallForIsa<&Routines::pointwise>, kByEstimate},
       {"gemm_col2im", CallForIsa<&Routines::gemm_col2im>, kByEstimate},
       {"im2col_filter_grad", CallForIsa<&Routines::im2col_filter_grad>, kByEstimate},
       {"winograd", CallForIsa<&Routines::winograd>, kByEstimate},
       {"planar", CallForIsa<&Routines::planar>, kByEstimate},
       {"dot", CallForIsa<&Routines::dot_conv>, kByEstimate},
       {"direct", CallForIsa<&Routines::direct>, kByEstimate},
       {"fallback", OfferFallback, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
