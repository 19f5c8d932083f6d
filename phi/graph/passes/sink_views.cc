// An elementwise op on a reshape or a transpose of a layer's result moves in front of that view,
// where the later passes can fold or fuse it into the layer. So does a batch norm of a product's
// rows. An op on one tensor also moves up to another elementwise op, to join it in a chain, and in
// front of an expansion, where it has fewer elements.
#include "phi/graph/passes/affine.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

// Ops that have moved here already may lie between the layer and its views.
bool FollowsALayer(const Program& program, const Node* node) {
  constexpr int kMaxOps = 4;
  for (int passed = 0; node != nullptr && passed < kMaxOps; ++passed) {
    if (node->op == "matmul" || node->op == "layer_norm" || node->op == "rms_norm" ||
        ConvKindOf(*node))
      return true;
    if (!IsPlainElementwise(*node) && !IsBatchNorm(*node)) break;
    node = program.SoleProducer(
        node->inputs[program.IsConstant(node->inputs[0]) && node->inputs.size() > 1 ? 1 : 0]);
  }
  return false;
}

bool HasOneTensor(const Program& program, const Node& node) {
  return std::ranges::count_if(node.inputs, [&](ValueId each) { return program.IsTensor(each); }) ==
         1;
}

// What broadcasts with the view's input as `operand` does with its result, or kNoValue.
ValueId BeforeView(Program& program, const Node& view, ValueId operand) {
  if (!program.IsTensor(operand)) return operand;
  const auto reshaped = [&](const Dims& shape) { return Reshaped(program, operand, shape); };
  const Dims& before = program.shape(view.inputs[0]);
  const Dims& after = program.shape(view.output());
  Dims shape = Dims::Filled(after.size(), 1);
  std::ranges::copy_backward(program.shape(operand), shape.end());
  if (view.op == kTranspose) {
    Dims inverse = after;
    for (int dim = 0; dim < after.size(); ++dim)
      inverse[static_cast<int>(view.attributes.at("order").list()[dim])] = dim;
    return program.Add(kTranspose, {reshaped(shape)}, {{"order", inverse}});
  }
  if (shape == after) return reshaped(before);
  const std::int64_t count = NumElements(shape);
  const bool is_row =
      !before.empty() && count == before[before.size() - 1] && count == shape[shape.size() - 1];
  return is_row ? reshaped({count}) : kNoValue;
}

ValueId SinkExpand(Program& program, const Node& node, std::size_t side) {
  const Node* expand = program.ProducerOf(node.inputs[side]);
  if (expand == nullptr || expand->op != kExpand || !HasOneTensor(program, node)) return kNoValue;
  std::vector<ValueId> inputs = node.inputs;
  inputs[side] = expand->inputs[0];
  return program.Add(kExpand, {AddLike(program, node, inputs)}, expand->attributes);
}

ValueId SinkAt(Program& program, const Node& node, std::size_t side) {
  if (const ValueId moved = SinkExpand(program, node, side); moved != kNoValue) return moved;
  const Rearrangements run(program, node.inputs[side]);
  if (run.views().empty()) return kNoValue;
  std::vector<ValueId> inputs = node.inputs;
  inputs[side] = run.source();
  const Node* before = program.SoleProducer(inputs[side]);
  const bool joins_a_chain =
      before != nullptr && IsPlainElementwise(*before) && HasOneTensor(program, node);
  if (!joins_a_chain &&
      !(FollowsALayer(program, before) && AreAlike(program, node.inputs[side], node.output())))
    return kNoValue;
  if (inputs.size() == 2) {
    // The only varying operand that a layer takes is a residual.
    ValueId& other = inputs[1 - side];
    if (!program.IsConstant(other) &&
        (node.op != "add" || !AreAlike(program, other, node.output())))
      return kNoValue;
    for (const Node* view : run.views()) {
      other = BeforeView(program, *view, other);
      if (other == kNoValue) return kNoValue;
    }
  }
  return run.Of(program, AddLike(program, node, inputs));
}

ValueId SinkNorm(Program& program, const Node& norm) {
  const Dims& rows = program.shape(norm.output());
  const Node* view = program.SoleProducer(norm.inputs[0], kReshape);
  if (rows.size() != 2 || !IsFixedNorm(program, norm, 1) || view == nullptr ||
      program.SoleProducer(view->inputs[0], "matmul") == nullptr)
    return kNoValue;
  const Dims& product = program.shape(view->inputs[0]);
  if (product.size() < 3 || product.size() > 5 || product[product.size() - 1] != rows[1])
    return kNoValue;
  Draft draft(norm);
  draft.inputs["x"] = view->inputs[0];
  draft.attributes["data_format"] = "NHWC";
  const ValueId moved = draft.Emit(program);
  program.node(program[moved].producer).origins = norm.origins;
  return Reshaped(program, moved, rows);
}

}  // namespace

void SinkViews(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    if (IsBatchNorm(node)) return SinkNorm(program, node);
    if (!IsPlainElementwise(node) || node.inputs.size() > 2) return kNoValue;
    for (std::size_t side = 0; side < node.inputs.size(); ++side) {
      if (const ValueId moved = SinkAt(program, node, side); moved != kNoValue) return moved;
    }
    return kNoValue;
  });
}

}  // namespace phi::inline v1::graph
