#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1::gpu {

// The elementwise ops are split over files so that they compile in parallel.
void RegisterArithmeticKernels(Registry& registry);
void RegisterLogicKernels(Registry& registry);
void RegisterUnaryKernels(Registry& registry);
void RegisterMathKernels(Registry& registry);
void RegisterBinaryGradKernels(Registry& registry);
void RegisterCastKernels(Registry& registry);
void RegisterMultiTensorKernels(Registry& registry);
void RegisterChainKernels(Registry& registry);
void RegisterSummedChainKernels(Registry& registry);
void RegisterQuantizeKernels(Registry& registry);

void RegisterConvKernels(Registry& registry);
void RegisterMatmulKernels(Registry& registry);
void RegisterSoftmaxKernels(Registry& registry);
void RegisterLayerNormKernels(Registry& registry);
void RegisterCrossEntropyKernels(Registry& registry);
void RegisterRowNormKernels(Registry& registry);
void RegisterChannelNormKernels(Registry& registry);
void RegisterReduceKernels(Registry& registry);
void RegisterSqueezeExciteKernels(Registry& registry);
void RegisterSeparableKernels(Registry& registry);
void RegisterPadKernels(Registry& registry);
void RegisterAbsMaxKernels(Registry& registry);

}  // namespace phi::inline v1::gpu
