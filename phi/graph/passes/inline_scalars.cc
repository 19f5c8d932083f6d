// A constant of one element becomes a host scalar. Later passes can then read it, a chain holds it
// as a literal, and mixed precision does not round it.
#include "phi/graph/passes/passes.h"

namespace phi::inline v1::graph {
namespace {

constexpr auto kOps = std::to_array<std::string_view>(
    {"add", "subtract", "multiply", "divide", "maximum", "minimum", "elementwise_pow"});

}  // namespace

void InlineScalars(Program& program, const PassContext& context) {
  Rewrite(program, [&](const Node& node) {
    if (std::ranges::count(kOps, node.op) == 0) return kNoValue;
    for (const int side : {0, 1}) {
      const ValueId constant = node.inputs[side];
      if (!program.IsConstant(constant) || !program.IsTensor(constant) ||
          NumElements(program.shape(constant)) != 1 ||
          program.dtype(constant) != program.dtype(node.output()) ||
          !AreAlike(program, node.inputs[1 - side], node.output()))
        continue;
      std::vector<ValueId> inputs = node.inputs;
      inputs[side] = program.AddNumber(context.evaluator.NumberOf(program, constant));
      return program.Add(node.op, inputs);
    }
    return kNoValue;
  });
}

}  // namespace phi::inline v1::graph
