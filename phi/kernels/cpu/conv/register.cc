#include "phi/kernels/cpu/register.h"

#include "phi/kernels/common/conv/candidate.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kCpu,
                    {{"columnwise", CallForIsa<&Routines::columnwise>, 50},
                     {"lanewise", CallForIsa<&Routines::lanewise>, 40},
                     {"vector_groups", CallForIsa<&Routines::vector_groups>, 35},
                     {"pointwise", CallForIsa<&Routines::pointwise>, 32},
                     {"tap_products", CallForIsa<&Routines::tap_products>, 30},
                     {"unfolded", CallForIsa<&Routines::unfolded>, 25},
                     {"winograd", CallForIsa<&Routines::winograd>, 20},
                     {"direct", CallForIsa<&Routines::direct>, 10},
                     {"loop_nest", OfferLoopNest, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
