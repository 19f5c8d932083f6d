#include "phi/api/global_registry.h"

#include "phi/kernels/register.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {

Registry& GlobalRegistry() {
  // Never destroyed: other static objects may hold plans, which point into it.
  static Registry* const kRegistry = [] {
    auto registry = std::make_unique<Registry>();
    DefineElementwiseOps(*registry);
    DefineChainOp(*registry);
    DefineConvOps(*registry);
    DefineMatmulOps(*registry);
    DefineQuantizeOps(*registry);
    DefineReduceOps(*registry);
    DefineRowNormOps(*registry);
    DefineChannelNormOps(*registry);
    DefineSoftmaxOps(*registry);
    DefinePoolOps(*registry);
    DefineResampleOps(*registry);
    DefineCopyOps(*registry);
    RegisterKernels(*registry);
    return registry.release();
  }();
  return *kRegistry;
}

}  // namespace phi::inline v1
