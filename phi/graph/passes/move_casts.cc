// Under a framework's mixed precision, views part the casts from the ops that they serve. A value
// stays in 16 bits through its views, so their copies are smaller and the later passes find the
// casts next to those ops.
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

ValueId WidenAfter(Program& program, const Node& view) {
  const Node* cast = program.SoleProducer(view.inputs[0]);
  return Widens(program, cast) ? AddLike(program, *cast, {AddLike(program, view, cast->inputs)})
                               : kNoValue;
}

// Another cast that gives the same result. A framework rounds a value for each layer that reads it.
ValueId SameCast(const Program& program, const Node& cast, ValueId value) {
  for (const NodeId id : program[value].users) {
    const Node& other = program.node(id);
    if (id != cast.id && other.op == "cast" &&
        program.dtype(other.output()) == program.dtype(cast.output()))
      return other.output();
  }
  return kNoValue;
}

ValueId NarrowBefore(Program& program, const Node& cast) {
  const Rearrangements views(program, cast.inputs[0]);
  const ValueId source = views.source();
  const Node* before = program.ProducerOf(source);
  const bool undoes =
      Widens(program, before) && program.dtype(before->inputs[0]) == program.dtype(cast.output());
  if (const ValueId known = undoes ? before->inputs[0] : SameCast(program, cast, source);
      known != kNoValue)
    return views.Of(program, known);
  return source == cast.inputs[0] ? kNoValue : views.Of(program, AddLike(program, cast, {source}));
}

}  // namespace

void MoveCasts(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    if (IsRearrangement(node)) return WidenAfter(program, node);
    const bool narrows = node.op == "cast" && IsHalf(program.dtype(node.output())) &&
                         program[node.inputs[0]].meta.dtype == DType::kFloat32;
    return narrows ? NarrowBefore(program, node) : kNoValue;
  });
}

}  // namespace phi::inline v1::graph
