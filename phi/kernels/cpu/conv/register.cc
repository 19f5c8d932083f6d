#include "phi/kernels/cpu/register.h"

#include "phi/kernels/cpu/conv/loop_nest.h"
#include "phi/kernels/cpu/routines.h"
#include "phi/kernels/funcs/conv_candidate.h"

namespace phi::inline v1::cpu {
namespace {

template <ConvRoutine Routines::*kRoutine>
ConvOffer OfferForIsa(const ConvProblem& problem, Context& context) {
  return (RoutinesFor(context.options().max_isa).*kRoutine)(problem, context);
}

}  // namespace

void RegisterConvKernels(Registry& registry) {
  AddConvCandidates(registry, Backend::kCpu,
                    {{"columnwise", OfferForIsa<&Routines::columnwise>, 50},
                     {"lanewise", OfferForIsa<&Routines::lanewise>, 40},
                     {"vector_groups", OfferForIsa<&Routines::vector_groups>, 35},
                     {"tap_products", OfferForIsa<&Routines::tap_products>, 30},
                     {"winograd", OfferForIsa<&Routines::winograd>, 20},
                     {"direct", OfferForIsa<&Routines::direct>, 10},
                     {"loop_nest", OfferLoopNest, 0, /*last_resort=*/true}});
}

}  // namespace phi::inline v1::cpu
