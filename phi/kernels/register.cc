#include "phi/kernels/register.h"

#include "phi/kernels/cpu/register.h"
#include "phi/kernels/gpu/register.h"
#include "phi/kernels/gpudnn/register.h"

namespace phi::inline v1 {

std::string DescribeGpuLibraries() {
#if PHI_WITH_CUDNN
  if (const std::size_t version = gpudnn::Version(); version > 0)
    return "cuDNN " + std::to_string(version);
#endif
  return "no cuDNN";
}

void RegisterKernels(Registry& registry) {
  cpu::RegisterElementwiseKernels(registry);
  cpu::RegisterConvKernels(registry);
  cpu::RegisterMatmulKernels(registry);
  cpu::RegisterNormKernels(registry);
  cpu::RegisterReduceKernels(registry);
#if PHI_WITH_CUDA
  gpu::RegisterArithmeticKernels(registry);
  gpu::RegisterLogicKernels(registry);
  gpu::RegisterUnaryKernels(registry);
  gpu::RegisterBinaryGradKernels(registry);
  gpu::RegisterCastKernels(registry);
  gpu::RegisterQuantizeKernels(registry);
  gpu::RegisterConvKernels(registry);
  gpu::RegisterMatmulKernels(registry);
  gpu::RegisterSoftmaxKernels(registry);
  gpu::RegisterLayerNormKernels(registry);
  gpu::RegisterAbsMaxKernels(registry);
#endif
#if PHI_WITH_CUDNN
  gpudnn::RegisterConvKernels(registry);
#endif
}

}  // namespace phi::inline v1
