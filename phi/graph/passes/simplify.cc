// Drops the nodes that change nothing or repeat another. Each would be a pass over memory, or would
// stand between two ops that the later passes can join.
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

bool IsOne(const Program& program, ValueId value) {
  return program[value].meta.is_scalar() && program[value].number.real() == 1;
}

// Whether it gives its first input, if that has the result's shape and dtype.
bool IsIdentity(const Program& program, const Node& node) {
  if (node.op == "pad" || node.op == "pad3d")
    return std::ranges::all_of(node.attributes.at("paddings").list(), std::logical_not());
  if (node.op == "multiply" || node.op == "divide") return IsOne(program, node.inputs[1]);
  if (node.op == kTranspose) return std::ranges::is_sorted(node.attributes.at("order").list());
  if (node.op == kSlice) return node.attributes.at("range").list()[2] > 0;
  return node.op == "cast" || node.op == "concat" || node.op == kReshape || node.op == kExpand;
}

// Mixed precision rounds a value once for each layer that reads it.
ValueId SameCast(const Program& program, const Node& cast) {
  for (const NodeId id : program[cast.inputs[0]].users) {
    const Node& other = program.node(id);
    if (id < cast.id && other.op == "cast" && AreAlike(program, other.output(), cast.output()))
      return other.output();
  }
  return kNoValue;
}

// Of two reshapes, only the last is needed.
ValueId Reshape(Program& program, ValueId value, const Dims& shape) {
  const Node* reshape = program.SoleProducer(value, kReshape);
  return Reshaped(program, reshape != nullptr ? reshape->inputs[0] : value, shape);
}

// A framework flattens a product's batch dims, which takes a copy if they are not evenly spaced.
ValueId WithBatchDims(Program& program, const Node& product) {
  const Dims& result = program.shape(product.output());
  const auto is_stack = [&](ValueId value) {
    return program.shape(value).size() == 3 && program.shape(value)[0] == result[0];
  };
  if (!is_stack(product.inputs[0]) || !is_stack(product.inputs[1]) ||
      std::count(product.inputs.begin(), product.inputs.end(), kNoValue) !=
          std::ssize(product.inputs) - 2)
    return kNoValue;
  for (const int side : {0, 1}) {
    const Node* flattening = program.SoleProducer(product.inputs[side], kReshape);
    if (flattening == nullptr) continue;
    const Dims& given = program.shape(flattening->inputs[0]);
    const auto unflattened = [&](ValueId value) {
      Dims shape = given;
      std::copy_backward(program.shape(value).begin() + 1, program.shape(value).end(), shape.end());
      return shape;
    };
    if (given.size() <= 3 || unflattened(product.inputs[side]) != given) continue;
    const auto factor = [&](ValueId value) { return Reshape(program, value, unflattened(value)); };
    return Reshaped(
        program, AddLike(program, product, {factor(product.inputs[0]), factor(product.inputs[1])}),
        result);
  }
  return kNoValue;
}

}  // namespace

void Simplify(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    const ValueId input = node.inputs[0];
    if (program.IsConstant(input)) return kNoValue;
    if (AreAlike(program, input, node.output()) && IsIdentity(program, node)) return input;
    if (node.op == "cast" && IsHalf(program.dtype(node.output()))) return SameCast(program, node);
    if (node.op == kReshape && program.SoleProducer(input, kReshape) != nullptr)
      return Reshape(program, input, program.shape(node.output()));
    return node.op == "matmul" ? WithBatchDims(program, node) : kNoValue;
  });
}

}  // namespace phi::inline v1::graph
