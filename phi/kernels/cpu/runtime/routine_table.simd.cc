#include "phi/kernels/cpu/runtime/routines.h"

#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/elementwise/float_loops.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/reduce/kernels.h"

namespace phi::inline v1::cpu {

extern "C" constinit const Routines PHI_ROUTINES = {
    .float_loops = FloatLoops,
    .convert_floats = ConvertFloats,
    .accumulate_floats = AccumulateTile<float, double>,
    .quantize_ties_to_even = QuantizeFloats<false>,
    .quantize_ties_away = QuantizeFloats<true>,
    .dequantize = DequantizeToFloats,
    .columnwise = OfferColumnwise,
    .direct = OfferDirect,
    .lanewise = OfferLanewise,
    .pointwise = OfferPointwise,
    .tap_products = OfferTapProducts,
    .unfolded = OfferUnfolded,
    .vector_groups = OfferVectorGroups,
    .winograd = OfferWinograd,
    .float_product = OfferFloatProduct,
    .int8_depthwise = OfferInt8Depthwise,
    .int8_quads = OfferInt8Quads,
    .int8_pairs = OfferInt8Pairs,
    .softmax = MakeSoftmax,
    .layer_norm = MakeLayerNorm,
    .abs_max = MakeAbsMax,
};

}  // namespace phi::inline v1::cpu
