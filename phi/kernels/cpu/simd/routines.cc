#include "phi/kernels/cpu/routines.h"

#include "phi/kernels/cpu/simd/conv_algorithms.h"
#include "phi/kernels/cpu/simd/float_loops.h"

namespace phi::inline v1::cpu {

extern "C" constinit const Routines PHI_ROUTINES = {
    .float_loops = FloatLoops,
    .convert_floats = ConvertFloats,
    .accumulate_floats = AccumulateTile<float, double>,
    .columnwise = OfferColumnwise,
    .direct = OfferDirect,
    .lanewise = OfferLanewise,
    .tap_products = OfferTapProducts,
    .vector_groups = OfferVectorGroups,
    .winograd = OfferWinograd,
};

}  // namespace phi::inline v1::cpu
