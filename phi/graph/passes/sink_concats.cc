// An inference batch norm or an activation of several convolutions' joined channels moves in front
// of the concat, where the later passes fold or fuse it into each convolution.
#include "phi/graph/passes/affine.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/copy.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {
namespace {

// Whether a convolution gives `part` to the concat alone, or its norm does.
bool TakesAnEpilogue(const Program& program, ValueId part, int dim) {
  const Node* node = program.SoleProducer(part);
  if (node != nullptr && IsFixedNorm(program, *node, dim))
    node = program.SoleProducer(node->inputs[0]);
  return node != nullptr && ConvKindOf(*node) && !Draft(*node).has_activation() &&
         Image(program[part].meta, node->attributes).channel_dim == dim;
}

ValueId Sink(Program& program, const Node& node) {
  const Node* concat = program.SoleProducer(node.inputs[0], "concat");
  if (concat == nullptr) return kNoValue;
  const int dim = ConcatDim({program[concat->output()].meta}, concat->attributes);
  const auto is_open = [&](ValueId part) {
    return TakesAnEpilogue(program, part, dim) &&
           program.dtype(part) == program.dtype(node.output());
  };
  if (!(ActivationOf(node) || IsFixedNorm(program, node, dim)) ||
      !std::ranges::all_of(concat->inputs, is_open))
    return kNoValue;
  std::vector<ValueId> parts;
  std::int64_t end = 0;
  for (const ValueId part : concat->inputs) {
    const std::int64_t begin = std::exchange(end, end + program.shape(part)[dim]);
    std::vector<ValueId> inputs = {part};
    for (const ValueId vector : std::span(node.inputs).subspan(1))
      inputs.push_back(vector == kNoValue ? vector : Sliced(program, vector, 0, begin, end));
    parts.push_back(AddLike(program, node, inputs));
  }
  return AddLike(program, *concat, parts);
}

}  // namespace

void SinkConcats(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) { return Sink(program, node); });
}

}  // namespace phi::inline v1::graph
