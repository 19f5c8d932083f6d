// The candidates of one instruction set for matrix products and int8 convolutions.
#pragma once

#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/cpu/vec/vec.h"

namespace phi::inline v1::cpu {

Offer OfferFloatGemm(const Contraction& problem, Context& context);

/// The same on pairs of bfloat16s, with AVX-512 BF16 or AMX.
Offer OfferBFloat16Gemm(const Contraction& problem, Context& context);

/// Float factors whose terms are contiguous in both.
Offer OfferDot(const Contraction& problem, Context& context);

/// In float32.
Offer OfferFlashAttention(const Problem& problem, Context& context);

Offer OfferInt8Depthwise(const Contraction& problem, Context& context);

Offer OfferInt8Amx(const Contraction& problem, Context& context);

/// Four terms an instruction, with AVX-512 VNNI or Arm's dot product.
Offer OfferInt8Quads(const Contraction& problem, Context& context);

/// Two terms an instruction, widened to 16 bits.
Offer OfferInt8Madd(const Contraction& problem, Context& context);

/// The same for 3x3 filters, with a quarter of the products.
Offer OfferInt8Winograd(const Contraction& problem, Context& context);

}  // namespace phi::inline v1::cpu
