#include "phi/graph/passes/affine.h"

#include "phi/graph/passes/draft.h"
#include "phi/infermeta/channel_norm.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {

bool IsFixedNorm(const Program& program, const Node& node, int dim) {
  return IsBatchNorm(node) && UsesRunningStatistics(node.attributes) &&
         !Draft(node).has_activation() &&
         Image({.shape = program.shape(node.output())}, node.attributes).channel_dim == dim;
}

Affine AffineOf(Program& program, const Node& norm) {
  const Draft draft(norm);
  const auto input = [&](const char* name) {
    return program.Cast(draft.input(name), ComputeDType(program.dtype(norm.output())));
  };
  const ValueId epsilon = program.AddNumber(norm.attributes.at("epsilon").number());
  ValueId factor = program.Add("rsqrt", {program.Add("add", {input("variance"), epsilon})});
  if (draft.input("scale") != kNoValue) factor = program.Add("multiply", {factor, input("scale")});
  const ValueId bias = draft.input("bias") != kNoValue ? input("bias") : program.AddNumber(0);
  return {factor,
          program.Add("subtract", {bias, program.Add("multiply", {input("mean"), factor})})};
}

}  // namespace phi::inline v1::graph
