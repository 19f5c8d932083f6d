#include "phi/kernels/cpu/register.h"
#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {

void RegisterNormKernels(Registry& registry) {
  const auto add = [&](List<std::string_view> ops, KernelFactory make) {
    AddCandidates(registry, Backend::kCpu, "rows", ops, kFloatDTypes, make);
  };
  add({"softmax", "softmax_grad", "log_softmax", "log_softmax_grad", "cross_entropy_with_softmax",
       "cross_entropy_with_softmax_grad"},
      CallForIsa<&Routines::softmax>);
  add({"layer_norm", "fused_bias_residual_layernorm"}, CallForIsa<&Routines::layer_norm>);
  add({"layer_norm_grad", "rms_norm", "rms_norm_grad"}, CallForIsa<&Routines::row_norm>);
  add(kChannelNormOps, CallForIsa<&Routines::channel_norm>);
}

}  // namespace phi::inline v1::cpu
