#include "phi/kernels/gpu/register.h"

#include "phi/kernels/funcs/conv_candidate.h"
#include "phi/kernels/gpu/conv/candidates.h"

namespace phi::inline v1::gpu {

void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kGpu,
                    {{"general_gemm", OfferGeneralConv, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::gpu
