#include "phi/kernels/cpu/register.h"

#include "phi/kernels/cpu/conv/loop_nest.h"
#include "phi/kernels/funcs/conv_candidate.h"

namespace phi::inline v1::cpu {

void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kCpu,
                    {{"loop_nest", OfferLoopNest, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
