#include "phi/kernels/cpu/register.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {

void RegisterNormKernels(Registry& registry) {
  AddRowCandidate(registry, Backend::kCpu, "softmax", CallForIsa<&Routines::softmax>);
  AddRowCandidate(registry, Backend::kCpu, "fused_bias_residual_layernorm",
                  CallForIsa<&Routines::layer_norm>);
}

}  // namespace phi::inline v1::cpu
