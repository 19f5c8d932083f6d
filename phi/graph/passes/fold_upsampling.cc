// Doubling an image by repeating its pixels, and then a 3x3 convolution, is one transposed 4x4
// convolution of stride 2. The large input is never written, and a result has 4 taps and not 9.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/resample.h"

namespace phi::inline v1::graph {
namespace {

bool RepeatsEachPixel(const ResampleAxis& axis) {
  // Outputs 2i and 2i + 1 lie at i + start, and half a pixel further.
  const double start = axis.start / axis.divisor;
  const bool both_round_to_i = axis.rule == NearestRule::kFloor
                                   ? start == 0
                                   : axis.rule != NearestRule::kCeil && start == -0.25;
  return axis.output == 2 * axis.input && axis.divisor == 2 * axis.step && both_round_to_i;
}

bool KeepsItsSize(const ConvAxis& axis) {
  return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.padding == 1 &&
         axis.output == axis.input;
}

// Along each axis, the taps (a, b, c) become (c, b + c, a + b, a).
ValueId WidenedFilter(Program& program, ValueId filter) {
  ValueId taps = program.Cast(filter, DType::kFloat32);
  for (const int dim : {2, 3}) {
    const auto padded = [&](int side) {
      std::vector<std::int64_t> paddings(8);
      paddings[2 * dim + side] = 1;
      return program.Add("pad", {taps}, {{"paddings", paddings}});
    };
    const ValueId sums = program.Add("add", {padded(0), padded(1)});
    taps = program.Add(kSlice, {sums}, {{"axis", dim}, {"range", Dims{-1, INT64_MIN, -1}}});
  }
  return program.Cast(program.Add(kTranspose, {taps}, {{"order", Dims{1, 0, 2, 3}}}),
                      program.dtype(filter));
}

}  // namespace

void FoldUpsampling(Program& program, const PassContext& context) {
  Rewrite(program, [&](const Node& conv) {
    // In float32, Winograd does the 3x3 convolution with fewer products still.
    const bool has_tensor_cores =
        context.device.is_cuda() &&
        (IsHalf(program.dtype(conv.output())) || context.precision.level != PrecisionLevel::kOff);
    const std::optional<ConvKind> kind = ConvKindOf(conv);
    if (!has_tensor_cores || !kind || kind->transposed || kind->spatial_rank != 2 ||
        program.dtype(conv.output()) == DType::kFloat64 || !program.IsConstant(conv.inputs[1]))
      return kNoValue;
    const Node* resize = program.SoleProducer(conv.inputs[0], "nearest_interp");
    if (resize == nullptr) return kNoValue;
    const ResampleGeometry doubling(program[resize->inputs[0]].meta, resize->attributes,
                                    Image::kAnyRank);
    const ConvGeometry geometry = InferConv(*kind, program[conv.inputs[0]].meta,
                                            program[conv.inputs[1]].meta, conv.attributes);
    if ((doubling.image.channel_dim != 1) != geometry.channels_last_format ||
        geometry.shape.groups != 1 || !std::ranges::all_of(doubling.axes, RepeatsEachPixel) ||
        !std::ranges::all_of(std::span(geometry.shape.axes).last(2), KeepsItsSize))
      return kNoValue;
    Draft draft(conv);
    draft.op = FusedConvOp({.spatial_rank = 2, .transposed = true});
    draft.inputs["x"] = resize->inputs[0];
    draft.inputs["filter"] = WidenedFilter(program, conv.inputs[1]);
    draft.attributes["strides"] = Dims{2};
    draft.attributes["paddings"] = Dims{1};
    draft.attributes["padding_algorithm"] = "EXPLICIT";
    return draft.Emit(program);
  });
}

}  // namespace phi::inline v1::graph
