// An elementwise op on a reshape or a transpose of a layer's result moves in front of that view,
// where the later passes can fold or fuse it into the layer. One on an expanded tensor and
// numbers moves in front too, where it has fewer elements.
#include "phi/api/global_registry.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/broadcast.h"

namespace phi::inline v1::graph {
namespace {

constexpr std::size_t kMaxViews = 4;

// Only the views that `value` alone is made by, the last first.
std::vector<const Node*> ViewsAfterALayer(const Program& program, ValueId value) {
  std::vector<const Node*> views;
  const Node* node = program.SoleProducer(value);
  for (; node != nullptr && IsRearrangement(*node) && views.size() < kMaxViews;
       node = program.SoleProducer(node->inputs[0]))
    views.push_back(node);
  // An op that has moved here already lies between the layer and its views.
  for (std::size_t passed = 0; node != nullptr && !IsView(*node) && passed < kMaxViews; ++passed) {
    if (node->op == "matmul" || ConvKindOf(*node)) return views;
    if (!GlobalRegistry().FindOp(node->op).elementwise) break;
    node = program.SoleProducer(
        node->inputs[program.IsConstant(node->inputs[0]) && node->inputs.size() > 1 ? 1 : 0]);
  }
  return {};
}

// What broadcasts with the view's input as `operand` does with its result, or kNoValue.
ValueId BeforeView(Program& program, const Node& view, ValueId operand) {
  if (!program.IsTensor(operand)) return operand;
  const auto reshaped = [&](const Dims& shape) {
    return shape == program.shape(operand) ? operand
                                           : program.Add(kReshape, {operand}, {{"shape", shape}});
  };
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
  const auto is_tensor = [&](ValueId each) { return program.IsTensor(each); };
  if (expand == nullptr || expand->op != kExpand ||
      std::ranges::count_if(node.inputs, is_tensor) > 1)
    return kNoValue;
  std::vector<ValueId> inputs = node.inputs;
  inputs[side] = expand->inputs[0];
  const ValueId moved = program.Add(node.op, inputs, node.attributes);
  program.node(program[moved].producer).origins = node.origins;
  return program.Add(kExpand, {moved}, expand->attributes);
}

ValueId SinkAt(Program& program, const Node& node, std::size_t side) {
  if (const ValueId moved = SinkExpand(program, node, side); moved != kNoValue) return moved;
  const std::vector<const Node*> views = ViewsAfterALayer(program, node.inputs[side]);
  if (views.empty() || !AreAlike(program, node.inputs[side], node.output())) return kNoValue;
  std::vector<ValueId> inputs = node.inputs;
  inputs[side] = views.back()->inputs[0];
  if (inputs.size() == 2) {
    // The only varying operand that a layer takes is a residual.
    ValueId& other = inputs[1 - side];
    if (!program.IsConstant(other) &&
        (node.op != "add" || !AreAlike(program, other, node.output())))
      return kNoValue;
    for (const Node* view : views) {
      other = BeforeView(program, *view, other);
      if (other == kNoValue) return kNoValue;
    }
  }
  const ValueId moved = program.Add(node.op, inputs, node.attributes);
  program.node(program[moved].producer).origins = node.origins;
  ValueId result = moved;
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    result = program.Add((*view)->op, {result}, (*view)->attributes);
  return result;
}

}  // namespace

void SinkViews(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    if (IsView(node) || node.inputs.size() > 2 || node.op == "prelu" || node.outputs.size() > 1 ||
        !GlobalRegistry().FindOp(node.op).elementwise || BroadcastAxis(node.attributes) != -1)
      return kNoValue;
    for (std::size_t side = 0; side < node.inputs.size(); ++side) {
      if (const ValueId moved = SinkAt(program, node, side); moved != kNoValue) return moved;
    }
    return kNoValue;
  });
}

}  // namespace phi::inline v1::graph
