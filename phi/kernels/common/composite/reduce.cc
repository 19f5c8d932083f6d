// The gradients of reductions, which are broadcasts, and the ops that are built around one.
#include "phi/infermeta/reduce.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/chain.h"
#include "phi/infermeta/pool.h"
#include "phi/infermeta/squeeze_excite.h"
#include "phi/kernels/common/composite/composite.h"
#include "phi/kernels/common/numeric/element_type.h"

namespace phi::inline v1 {
namespace {

// A result of a reduction of `x`, repeated along the dims that were reduced.
View Repeated(const View& result, const TensorMeta& x, const AttributeMap& attributes) {
  const DimSet reduced = ReducedDims(x, attributes);
  const bool keeps = result.meta.rank() == x.rank();
  Dims strides;
  for (int dim = 0, own = 0; dim < x.rank(); ++dim) {
    strides.push_back(reduced[dim] ? 0 : result.meta.strides[own]);
    own += keeps || !reduced[dim] ? 1 : 0;
  }
  return result.As(x.shape, strides);
}

void SumGrad(Composer& composer) {
  const View x_grad = composer.Output(0);
  composer.Copy(Repeated(composer.Input(1), x_grad.meta, composer.problem().attributes), x_grad);
}

void SpreadEvenly(Composer& composer, const View& out_grad, const AttributeMap& attributes) {
  const View x_grad = composer.Output(0);
  const double share = static_cast<double>(NumElements(out_grad.meta.shape)) /
                       static_cast<double>(NumElements(x_grad.meta.shape));
  composer.Add("scale", {Repeated(out_grad, x_grad.meta, attributes)}, {x_grad},
               {{"scale", share}});
}

// The elements that reach the extreme share its gradient. They are marked in x_grad itself.
void ExtremeGrad(Composer& composer, std::string_view marking_op) {
  const Problem& problem = composer.problem();
  const View x = composer.Input(0);
  const View marks = composer.Output(0);
  const View out_grad = composer.Input(2);
  const View shares = composer.Temporary(ComputeDType(problem.dtype), out_grad.meta.shape);
  composer.Add(marking_op,
               {x, Repeated(composer.Input(1), x.meta, problem.attributes), composer.Number(1.0)},
               {marks, View()});
  composer.Add("sum", {marks}, {shares}, problem.attributes);
  composer.Add("divide", {out_grad, shares}, {shares});
  composer.Add("relu_grad", {marks, Repeated(shares, x.meta, problem.attributes)}, {marks});
}

void SumChain(Composer& composer) {
  const Problem& problem = composer.problem();
  const AttributeMap& attributes = problem.attributes;
  std::vector<View> inputs(problem.inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = composer.Input(i);
  View out = composer.Output(0);
  if (!out.meta.is_tensor()) {
    const TensorMeta natural = Validated(InferSummedChain(problem.inputs, attributes)[0]);
    out = composer.Temporary(natural.dtype, natural.shape).As(natural.shape, natural.strides);
  }
  composer.Add("elementwise_chain", inputs, {out}, {{"expression", attributes.at("expression")}});
  composer.Add("sum", {out}, {composer.Output(1)},
               {{"axis", attributes.at("sum_axis")}, {"keepdim", true}});
}

void SqueezeExcite(Composer& composer) {
  const Problem& problem = composer.problem();
  const AttributeMap& attributes = problem.attributes;
  const auto only = [&](const char* first, const char* second) -> AttributeMap {
    return {{first, attributes.at(first)}, {second, attributes.at(second)}};
  };
  const auto dense = [&](const View& rows, int weight, int bias, AttributeMap options) {
    const View result =
        composer.Temporary(problem.dtype, {rows.meta.shape[0], problem.inputs[weight].shape[0]});
    options.emplace("transpose_y", true);
    composer.Add("matmul", {rows, composer.Input(weight), composer.Input(bias), View()}, {result},
                 options);
    return result;
  };
  const View x = composer.Input(0);
  const Image image(x.meta, attributes);
  const AttributeMap over_pixels = {{"axis", image.spatial_dims()}};
  const View means = composer.Temporary(problem.dtype, {image.samples(), image.channels()});
  composer.Add("mean", {x}, {means}, over_pixels);
  const View units = dense(means, kSqueezeWeight, kSqueezeBias, only("activation", "fuse_alpha"));
  const bool is_hard = HasHardGate(attributes);
  const View gates =
      dense(units, kExciteWeight, kExciteBias, {{"activation", is_hard ? "identity" : "sigmoid"}});
  if (is_hard) composer.Add("hardsigmoid", {gates}, {gates}, only("slope", "offset"));
  composer.Add("multiply", {x, Repeated(gates, x.meta, over_pixels)}, {composer.Output(0)});
}

Offer PrepareGlobalPool(const Registry& registry, const Problem& problem, Context& context) {
  const PoolGeometry pool(problem.inputs[0], problem.attributes);
  const bool is_gradient = !problem.op->forward_op.empty();
  if (!pool.is_global()) return Offer::Decline("its window is not the whole image");
  if (is_gradient && pool.takes_max) return Offer::Decline("the first maximum takes the gradient");
  Composer composer(registry, problem, context);
  const AttributeMap attributes = {{"axis", pool.image.spatial_dims()}, {"keepdim", true}};
  if (is_gradient) {
    SpreadEvenly(composer, composer.Input(2), attributes);
  } else {
    composer.Add(pool.takes_max ? "max" : "mean", {composer.Input(0)}, {composer.Output(0)},
                 attributes);
  }
  return composer.Finish();
}

}  // namespace

void RegisterReduceComposites(Registry& registry, Backend backend) {
  const auto add = [&](List<std::string_view> ops, Composition compose) {
    AddComposite(registry, backend, ops, kFloatDTypes, compose);
  };
  AddComposite(registry, backend, {"summed_chain"},
               {DType::kFloat32, DType::kFloat16, DType::kBFloat16}, SumChain);
  add({"squeeze_excite"}, SqueezeExcite);
  add({"sum_grad"}, SumGrad);
  add({"mean_grad"}, [](Composer& composer) {
    SpreadEvenly(composer, composer.Input(1), composer.problem().attributes);
  });
  add({"max_grad", "amax_grad"}, [](Composer& composer) { ExtremeGrad(composer, "fmax_grad"); });
  add({"min_grad", "amin_grad"}, [](Composer& composer) { ExtremeGrad(composer, "fmin_grad"); });

  const auto prepare = [&registry](const Problem& problem, Context& context) {
    return PrepareGlobalPool(registry, problem, context);
  };
  for (const char* op :
       {"pool1d", "pool2d", "pool3d", "pool1d_grad", "pool2d_grad", "pool3d_grad"}) {
    for (const DType dtype : kFloatDTypes)
      registry.AddCandidate({op, backend, dtype}, {"global", prepare, /*priority=*/1});
  }
}

}  // namespace phi::inline v1
