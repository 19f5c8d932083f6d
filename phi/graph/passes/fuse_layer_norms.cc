// Under mixed precision a transformer keeps its residual stream in float32, and its branches in 16
// bits. The casts and sums on both sides of a layer norm go into it, in both directions.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"

namespace phi::inline v1::graph {
namespace {

// The 16-bit tensor that has the same numbers, or kNoValue.
ValueId AsHalves(const Program& program, ValueId value) {
  const Node* producer = program.ProducerOf(value);
  if (Widens(program, producer)) value = producer->inputs[0];
  return program.IsTensor(value) && IsHalf(program.dtype(value)) ? value : kNoValue;
}

ValueId FuseForward(Program& program, const Node& cast) {
  const DType narrow = program.dtype(cast.output());
  const Node* norm = program.SoleReadersProducer(cast.inputs[0]);
  if (!IsHalf(narrow) || norm == nullptr || norm->op != "layer_norm" ||
      program.dtype(norm->output()) != DType::kFloat32)
    return kNoValue;
  Draft draft(*norm);
  draft.op = "mixed_layer_norm";
  draft.attributes["dtype"] = narrow;
  const Node* sum = program.ProducerOf(draft.input("x"));
  if (sum == nullptr || !IsBinary(*sum, "add")) return draft.Emit(program);
  for (const int side : {0, 1}) {
    const ValueId branch = AsHalves(program, sum->inputs[1 - side]);
    if (branch == kNoValue || !AreAlike(program, branch, cast.output()) ||
        !AreAlike(program, sum->inputs[side], sum->output()) ||
        program.Needs({draft.input("scale"), draft.input("bias")}, *sum))
      continue;
    draft.inputs["x"] = sum->inputs[side];
    draft.inputs["residual"] = branch;
    draft.later_outputs["residual_out"] = sum->output();
    break;
  }
  return draft.Emit(program);
}

void FuseGradient(Program& program, const Node& grad) {
  Draft draft(grad);
  ValueId result = grad.output();
  ValueId& out_grad = draft.inputs["out_grad"];
  out_grad = AsHalves(program, out_grad);
  if (out_grad == kNoValue || program.dtype(result) != DType::kFloat32 ||
      program[result].users.empty())
    return;
  const Node& sum = program.node(program[result].users.front());
  if (program[result].users.size() == 1 && IsBinary(sum, "add")) {
    const ValueId other = sum.inputs[sum.inputs[0] == result ? 1 : 0];
    if (AreAlike(program, other, result) && !program.Needs({other}, grad)) {
      draft.inputs["residual_out_grad"] = other;
      result = sum.output();
    }
  }
  draft.op = "mixed_layer_norm_grad";
  program.Replace(result, draft.Emit(program));
}

}  // namespace

void FuseLayerNorms(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    return node.op == "cast" ? FuseForward(program, node) : kNoValue;
  });
  for (const NodeId id : program.Schedule()) {
    if (program.node(id).op == "layer_norm_grad") FuseGradient(program, program.node(id));
  }
}

}  // namespace phi::inline v1::graph
