#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1::cpu {

void RegisterElementwiseKernels(Registry& registry);
void RegisterChainKernels(Registry& registry);
void RegisterLineCopyKernels(Registry& registry);
void RegisterConvKernels(Registry& registry);
void RegisterMatmulKernels(Registry& registry);
void RegisterNormKernels(Registry& registry);
void RegisterReduceKernels(Registry& registry);
void RegisterSeparableKernels(Registry& registry);

}  // namespace phi::inline v1::cpu
