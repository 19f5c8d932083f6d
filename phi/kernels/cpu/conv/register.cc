#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kCpu,
                    {{"depthwise_nhwc", CallForIsa<&Routines::depthwise_nhwc>, 50},
                     {"depthwise_packed", CallForIsa<&Routines::depthwise_packed>, 40},
                     {"grouped_filter_grad", CallForIsa<&Routines::grouped_filter_grad>, 35},
                     {"pointwise_nchw", CallForIsa<&Routines::pointwise>, 32},
                     {"gemm_col2im", CallForIsa<&Routines::gemm_col2im>, 30},
                     {"im2col_filter_grad", CallForIsa<&Routines::im2col_filter_grad>, 25},
                     {"winograd", CallForIsa<&Routines::winograd>, 20},
                     {"direct", CallForIsa<&Routines::direct>, 10},
                     {"fallback", OfferFallback, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
