#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kCpu,
                    {{"columnwise", CallForIsa<&Routines::depthwise_nhwc>, 50},
                     {"lanewise", CallForIsa<&Routines::depthwise_packed>, 40},
                     {"vector_groups", CallForIsa<&Routines::grouped_filter_grad>, 35},
                     {"pointwise", CallForIsa<&Routines::pointwise>, 32},
                     {"tap_products", CallForIsa<&Routines::gemm_col2im>, 30},
                     {"unfolded", CallForIsa<&Routines::im2col_filter_grad>, 25},
                     {"winograd", CallForIsa<&Routines::winograd>, 20},
                     {"direct", CallForIsa<&Routines::direct>, 10},
                     {"loop_nest", OfferFallback, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
