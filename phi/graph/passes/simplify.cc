// Drops the nodes that change nothing, or that another undoes. Each would be a pass over memory, or
// would stand between two ops that the later passes can join.
#include "phi/graph/passes/passes.h"
#include "phi/graph/passes/unflatten.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

bool IsOne(const Program& program, ValueId value) {
  return program[value].meta.is_scalar() && program[value].number.real() == 1;
}

// Whether it gives its first input, if that has the result's shape and dtype.
bool IsIdentity(const Program& program, const Node& node) {
  if (node.op == "pad" || node.op == "pad3d")
    return std::ranges::all_of(node.attributes.at("paddings").integers(), std::logical_not());
  if (node.op == "multiply" || node.op == "divide") return IsOne(program, node.inputs[1]);
  if (node.op == kTranspose) return std::ranges::is_sorted(node.attributes.at("order").list());
  if (node.op == kSlice) return node.attributes.at("range").list()[2] > 0;
  return node.op == "cast" || node.op == "concat" || node.op == kReshape || node.op == kExpand;
}

}  // namespace

void Simplify(Program& program, const PassContext& context) {
  Rewrite(program, [&](const Node& node) {
    const ValueId input = node.inputs[0];
    if (program.IsConstant(input)) return kNoValue;
    if (AreAlike(program, input, node.output()) && IsIdentity(program, node)) return input;
    if (node.op == kReshape && program.SoleProducer(input, kReshape) != nullptr)
      return ReshapedAtOnce(program, input, program.shape(node.output()));
    return node.op == "matmul" ? UnflattenProduct(program, node, context.device) : kNoValue;
  });
}

}  // namespace phi::inline v1::graph
