// A border of zeros before a convolution becomes the convolution's own padding.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/infermeta/copy.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1::graph {

void FoldPadding(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& conv) {
    const std::optional<ConvKind> kind = ConvKindOf(conv);
    const Node* pad = kind && !kind->transposed ? program.SoleProducer(conv.inputs[0]) : nullptr;
    if (pad == nullptr || (pad->op != "pad" && pad->op != "pad3d") ||
        pad->attributes.at("pad_value").number().real() != 0 ||
        NumElements(program.shape(pad->inputs[0])) == 0)
      return kNoValue;
    Padding border(program[pad->inputs[0]].meta, pad->attributes);
    const Image image(program[conv.inputs[0]].meta, conv.attributes);
    const Dims& filter = program.shape(conv.inputs[1]);
    Dims paddings;
    for (const WindowRequest& axis : ParseWindows(
             image.sizes, Dims(std::span(filter.begin() + 2, filter.end())), conv.attributes)) {
      const int dim = image.first_spatial_dim() + axis.index;
      if (std::min(border.before[dim], border.after[dim]) < 0) return kNoValue;
      paddings.push_back(axis.before + std::exchange(border.before[dim], 0));
      paddings.push_back(axis.after + std::exchange(border.after[dim], 0));
    }
    const Dims none = Dims::Filled(border.before.size(), 0);
    if (border.mode != PadMode::kConstant || border.before != none || border.after != none ||
        std::ranges::max(paddings) > kLargestStep)
      return kNoValue;
    std::vector<ValueId> inputs = conv.inputs;
    inputs[0] = pad->inputs[0];
    AttributeMap attributes = conv.attributes;
    attributes["paddings"] = paddings;
    attributes["padding_algorithm"] = "EXPLICIT";
    return program.Add(conv.op, inputs, attributes);
  });
}

}  // namespace phi::inline v1::graph
