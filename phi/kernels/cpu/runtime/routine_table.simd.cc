#include "phi/kernels/cpu/runtime/routines.h"

#include "phi/kernels/cpu/conv/candidates.h"
#include "phi/kernels/cpu/elementwise/float_loops.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/norm/kernels.h"
#include "phi/kernels/cpu/reduce/kernels.h"
#include "phi/kernels/cpu/separable/kernels.h"

namespace phi::inline v1::cpu {

extern "C" constinit const Routines PHI_ROUTINES = {
    .float_loops = FloatLoops,
    .convert_floats = ConvertFloats,
    .accumulate_floats = AccumulateTile<float, double>,
    .quantize_ties_to_even = QuantizeFloats<false>,
    .quantize_ties_away = QuantizeFloats<true>,
    .dequantize = DequantizeToFloats,
    .look_up_bytes = LookUpBytes,
    .combine_bytes = CombineBytes,
    .depthwise_nhwc = OfferDepthwiseNhwc,
    .depthwise_unipass = OfferDepthwiseUnipass,
    .direct = OfferDirect,
    .direct_bf16 = OfferDirectBFloat16,
    .depthwise_packed = OfferDepthwisePacked,
    .dot_conv = OfferDotConv,
    .scatter = OfferScatter,
    .planar = OfferPlanar,
    .pointwise = OfferPointwise,
    .gemm_col2im = OfferGemmCol2im,
    .im2col_filter_grad = OfferIm2colFilterGrad,
    .grouped_filter_grad = OfferGroupedFilterGrad,
    .winograd = OfferWinograd,
    .winograd_1d = OfferOneAxisWinograd,
    .float_gemm = OfferFloatGemm,
    .gemm_bf16 = OfferBFloat16Gemm,
    .dot = OfferDot,
    .int8_depthwise = OfferInt8Depthwise,
    .int8_amx = OfferInt8Amx,
    .int8_quads = OfferInt8Quads,
    .int8_madd = OfferInt8Madd,
    .int8_winograd = OfferInt8Winograd,
    .flash_attention = OfferFlashAttention,
    .softmax = MakeSoftmax,
    .layer_norm = MakeLayerNorm,
    .row_norm = MakeRowNorm,
    .channel_norm = MakeChannelNorm,
    .reduction = MakeReduction,
    .separable = MakeSeparable,
};

}  // namespace phi::inline v1::cpu
