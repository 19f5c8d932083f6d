// Squeeze-and-excitation multiplies each channel of an image by a gate. Where one large image then
// meets a 1x1 filter, the gate multiplies the filter, which saves a pass over the image.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {
namespace {

/// A weight is then multiplied and packed in each run, which costs as much as so many of an image's
/// elements.
constexpr std::int64_t kElementsPerWeight = 4;

ValueId FoldGate(Program& program, const Node& conv) {
  const std::optional<ConvKind> kind = ConvKindOf(conv);
  if (!kind || kind->transposed || conv.attributes.at("groups").integer() != 1) return kNoValue;
  Draft draft(conv);
  const ValueId filter = draft.input("filter");
  const Node* product = program.SoleProducer(draft.input("input"));
  if (product == nullptr || !IsBinary(*product, "multiply") || IsHalf(program.dtype(filter)))
    return kNoValue;
  const TensorMeta& gated = program[product->output()].meta;
  const Dims& shape = program.shape(filter);
  const std::int64_t channels = shape[1];
  // The zeros of a padding must not meet a gate that is not finite.
  if (gated.dtype != program.dtype(filter) ||
      !InferConv(*kind, gated, program[filter].meta, conv.attributes).shape.is_pointwise() ||
      NumElements(gated.shape) / kElementsPerWeight <= NumElements(shape))
    return kNoValue;
  Dims of_image = Dims::Filled(gated.rank(), 1);
  Dims of_filter = of_image;
  of_image[Image(gated, conv.attributes).channel_dim] = of_filter[1] = channels;
  for (const int side : {0, 1}) {
    const ValueId gate = product->inputs[1 - side];
    if (!AreAlike(program, product->inputs[side], product->output()) || !program.IsTensor(gate) ||
        program.shape(gate) != of_image || program.dtype(gate) != gated.dtype)
      continue;
    draft.inputs["input"] = product->inputs[side];
    draft.inputs["filter"] = program.Add("multiply", {filter, Reshaped(program, gate, of_filter)});
    return draft.Emit(program);
  }
  return kNoValue;
}

}  // namespace

void FoldGates(Program& program, const PassContext& context) {
  // On a GPU it would save no launch, and one image is too little for the rest to matter.
  if (context.device.is_cuda()) return;
  Rewrite(program, [&](const Node& node) { return FoldGate(program, node); });
}

}  // namespace phi::inline v1::graph
