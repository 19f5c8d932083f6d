#include "phi/graph/passes/passes.h"

#include "phi/api/plan.h"

namespace phi::inline v1::graph {

bool HasOwnKernel(const PassContext& context, Signature signature) {
  for (TensorMeta& input : signature.inputs) input.device = context.device;
  return std::ranges::any_of(Explain(context.planner, signature), [](const Verdict& verdict) {
    return verdict.chosen && verdict.candidate != "composite";
  });
}

}  // namespace phi::inline v1::graph
