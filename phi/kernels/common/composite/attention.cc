// Attention as its two products, with all the scores in scratch between them.
#include "phi/infermeta/attention.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/broadcast.h"
#include "phi/kernels/common/composite/composite.h"
#include "phi/kernels/common/numeric/element_type.h"

namespace phi::inline v1 {
namespace {

void Attend(Composer& composer) {
  const Problem& problem = composer.problem();
  const AttentionGeometry sizes(problem.inputs, problem.attributes);
  // Scores in 16 bits would lose what the softmax then magnifies.
  const DType wide = ComputeDType(problem.dtype);
  const auto widened = [&](AttentionInput input) {
    const View given = composer.Input(input);
    if (problem.dtype == wide) return given;
    const View copy = composer.Temporary(wide, given.meta.shape);
    composer.Copy(given, copy);
    return copy;
  };
  const auto for_each_head = [&](const View& view, std::int64_t rows, std::int64_t columns) {
    const Dims shape = sizes.Stack(rows, columns);
    return view.As(shape, BroadcastStrides(view.meta, shape.size() - view.meta.rank(), shape));
  };

  const View scores = composer.Temporary(wide, sizes.Stack(sizes.queries, sizes.keys));
  composer.Add(
      "matmul",
      {for_each_head(widened(kQuery), sizes.queries, sizes.depth), widened(kKey), View(), View()},
      {scores}, {{"transpose_y", true}});
  composer.Add("scale", {scores}, {scores}, {{"scale", sizes.scale}});
  if (problem.inputs[kScoreBias].is_tensor())
    composer.Add("add", {scores, composer.Input(kScoreBias)}, {scores});
  if (problem.inputs[kScoreMask].is_tensor()) {
    const View fill = composer.Number(problem.attributes.at("fill").number(), wide);
    composer.Add("where", {composer.Input(kScoreMask), scores, fill}, {scores});
  }
  composer.Add("softmax", {scores}, {scores});
  // No weight is negative, so this changes only the NaNs.
  if (IsSet(problem.attributes, "zero_nan_weights"))
    composer.Add("fmax", {scores, composer.Number(0.0, wide)}, {scores});
  const View out = composer.Output(0);
  const View sums = problem.dtype == wide ? out : composer.Temporary(wide, out.meta.shape);
  composer.Add("matmul", {scores, widened(kValue), View(), View()}, {sums});
  if (problem.dtype != wide) composer.Copy(sums, out);
}

}  // namespace

void RegisterAttentionComposite(Registry& registry, Backend backend) {
  AddComposite(registry, backend, {"attention"}, kFloatDTypes, Attend);
}

}  // namespace phi::inline v1
