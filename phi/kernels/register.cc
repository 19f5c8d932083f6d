#include "phi/kernels/register.h"

#include "phi/kernels/common/composite/composite.h"
#include "phi/kernels/cpu/register.h"
#include "phi/kernels/gpu/register.h"
#include "phi/kernels/gpudnn/register.h"

namespace phi::inline v1 {
namespace {

void RegisterComposites(Registry& registry, Backend backend) {
  RegisterCopyComposites(registry, backend);
  RegisterReduceComposites(registry, backend);
  RegisterAliasComposites(registry, backend);
  RegisterAttentionComposite(registry, backend);
}

}  // namespace

std::string DescribeGpuLibraries() {
#if PHI_WITH_CUDNN
  if (const std::size_t version = gpudnn::Version(); version > 0)
    return "cuDNN " + std::to_string(version);
#endif
  return "no cuDNN";
}

void RegisterKernels(Registry& registry) {
  cpu::RegisterElementwiseKernels(registry);
  cpu::RegisterChainKernels(registry);
  cpu::RegisterLineCopyKernels(registry);
  cpu::RegisterConvKernels(registry);
  cpu::RegisterMatmulKernels(registry);
  cpu::RegisterNormKernels(registry);
  cpu::RegisterReduceKernels(registry);
  cpu::RegisterSeparableKernels(registry);
  RegisterComposites(registry, Backend::kCpu);
#if PHI_WITH_CUDA
  gpu::RegisterArithmeticKernels(registry);
  gpu::RegisterLogicKernels(registry);
  gpu::RegisterUnaryKernels(registry);
  gpu::RegisterMathKernels(registry);
  gpu::RegisterBinaryGradKernels(registry);
  gpu::RegisterCastKernels(registry);
  gpu::RegisterMultiTensorKernels(registry);
  gpu::RegisterChainKernels(registry);
  gpu::RegisterSummedChainKernels(registry);
  gpu::RegisterQuantizeKernels(registry);
  gpu::RegisterConvKernels(registry);
  gpu::RegisterMatmulKernels(registry);
  gpu::RegisterSoftmaxKernels(registry);
  gpu::RegisterLayerNormKernels(registry);
  gpu::RegisterCrossEntropyKernels(registry);
  gpu::RegisterRowNormKernels(registry);
  gpu::RegisterChannelNormKernels(registry);
  gpu::RegisterReduceKernels(registry);
  gpu::RegisterSqueezeExciteKernels(registry);
  gpu::RegisterSeparableKernels(registry);
  gpu::RegisterPadKernels(registry);
  gpu::RegisterAbsMaxKernels(registry);
  RegisterComposites(registry, Backend::kGpu);
#endif
#if PHI_WITH_CUDNN
  gpudnn::RegisterConvKernels(registry);
#endif
}

}  // namespace phi::inline v1
