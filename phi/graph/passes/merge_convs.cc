// The sum of two convolutions of one image is one convolution, if the window of one holds that of
// the other. A batch norm of the image counts as a 1x1 filter. Networks that train with such
// branches call this structural reparameterization.
#include "phi/graph/passes/affine.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {
namespace {

// Whether the node is a convolution or a batch norm that only applies constants to its image.
bool IsAffineInImage(const Program& program, const Node* node) {
  return node != nullptr && (ConvKindOf(*node) || IsBatchNorm(*node)) &&
         !Draft(*node).has_activation() && !Draft(*node).has_residual() &&
         std::all_of(node->inputs.begin() + 1, node->inputs.end(),
                     [&](ValueId input) { return program.IsConstant(input); });
}

// The zeros around the inner filter that give it the outer one's window, as `pad` lists them.
std::optional<std::vector<std::int64_t>> BorderOf(const ConvShape& outer, const ConvShape& inner,
                                                  int spatial_rank) {
  std::vector<std::int64_t> border(4);
  for (int axis = kConvAxes - spatial_rank; axis < kConvAxes; ++axis) {
    const ConvAxis& large = outer.axes[axis];
    const ConvAxis& small = inner.axes[axis];
    const auto [before, stray] = std::div(large.padding - small.padding, large.dilation);
    const std::int64_t after = large.taps - small.taps - before;
    if (small.stride != large.stride || (small.taps > 1 && small.dilation != large.dilation) ||
        stray != 0 || before < 0 || after < 0)
      return std::nullopt;
    border.insert(border.end(), {before, after});
  }
  return border;
}

// The 1x1 filter that multiplies each channel by its factor. In rows that are one longer than a
// group, each factor comes first; in rows of a group's length, that is the diagonal.
ValueId Diagonal(Program& program, ValueId factors, const ConvShape& shape, int spatial_rank) {
  const std::int64_t side = shape.group_in_channels();
  const ValueId rows = program.Add("pad", {Reshaped(program, factors, {-1, 1})},
                                   {{"paddings", Dims{0, 0, 0, side}}});
  const ValueId squares =
      Sliced(program, Reshaped(program, rows, {shape.groups, -1}), 1, 0, side * side);
  Dims filter = Dims::Filled(2 + spatial_rank, 1);
  filter[0] = shape.out_channels;
  filter[1] = side;
  return Reshaped(program, squares, filter);
}

ValueId Merge(Program& program, const Node& outer, const Node& inner) {
  const std::optional<ConvGeometry> large = UntransposedConvOf(program, outer);
  if (!large) return kNoValue;
  const TensorMeta& result = program[outer.output()].meta;
  const int spatial_rank = result.rank() - 2;
  const std::optional<ConvGeometry> small = UntransposedConvOf(program, inner);
  if (small ? small->shape.groups != large->shape.groups ||
                  small->channels_last_format != large->channels_last_format
            : !IsFixedNorm(program, inner, Image(result, outer.attributes).channel_dim))
    return kNoValue;
  const auto border = BorderOf(large->shape, small ? small->shape : ConvShape(), spatial_rank);
  if (!border) return kNoValue;

  const Affine norm = small ? Affine() : AffineOf(program, inner);
  const ValueId filter =
      small ? inner.inputs[1] : Diagonal(program, norm.factor, large->shape, spatial_rank);
  const auto sum = [&](ValueId a, ValueId b) {
    if (a == kNoValue || b == kNoValue) return a == kNoValue ? b : a;
    const DType wide = ComputeDType(result.dtype);
    return program.Add("add", {program.Cast(a, wide), program.Cast(b, wide)});
  };
  Draft draft(outer);
  draft.inputs["filter"] = program.Cast(
      sum(draft.input("filter"), program.Add("pad", {filter}, {{"paddings", *border}})),
      result.dtype);
  draft.inputs["bias"] = sum(draft.input("bias"), small ? Draft(inner).input("bias") : norm.shift);
  return draft.Emit(program);
}

}  // namespace

void MergeConvs(Program& program, const PassContext& context) {
  Rewrite(program, [&](const Node& sum) {
    if (!IsBinary(sum, "add") || !AreAlike(program, sum.inputs[0], sum.inputs[1])) return kNoValue;
    const Node* a = program.SoleProducer(sum.inputs[0]);
    const Node* b = program.SoleProducer(sum.inputs[1]);
    if (!IsAffineInImage(program, a) || !IsAffineInImage(program, b) ||
        a->inputs[0] != b->inputs[0])
      return kNoValue;
    // A norm's factor may not fit in float16, and mixed precision does not round its input.
    if ((IsBatchNorm(*a) || IsBatchNorm(*b)) && (program.dtype(sum.output()) == DType::kFloat16 ||
                                                 context.precision.level != PrecisionLevel::kOff))
      return kNoValue;
    const ValueId merged = Merge(program, *a, *b);
    return merged != kNoValue ? merged : Merge(program, *b, *a);
  });
}

}  // namespace phi::inline v1::graph
