#include "phi/kernels/cpu/register.h"
#include "phi/kernels/cpu/routines.h"

namespace phi::inline v1::cpu {

void RegisterRowKernels(Registry& registry) {
  AddRowCandidate(registry, Backend::kCpu, "softmax", CallForIsa<&Routines::softmax>);
  AddRowCandidate(registry, Backend::kCpu, "fused_bias_residual_layernorm",
                  CallForIsa<&Routines::layer_norm>);
  AddRowCandidate(registry, Backend::kCpu, "abs_max", CallForIsa<&Routines::abs_max>);
}

}  // namespace phi::inline v1::cpu
