// Ops that are special cases of others, or a few of them in a row.
#include "phi/kernels/common/composite/composite.h"
#include "phi/kernels/common/elementwise/host_scalars.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/common/reduce/axis_view.h"

namespace phi::inline v1 {
namespace {

View Exponent(Composer& composer) {
  const Problem& problem = composer.problem();
  const Scalar y = problem.attributes.at("y").number();
  RequireFits("y", y, problem.dtype);
  return composer.Number(y);
}

void Pow(Composer& composer) {
  composer.Add("elementwise_pow", {composer.Input(0), Exponent(composer)}, {composer.Output(0)});
}

void PowGrad(Composer& composer) {
  composer.Add("elementwise_pow_grad", {composer.Input(0), Exponent(composer), composer.Input(1)},
               {composer.Output(0), View()});
}

void FoldBatchNorms(Composer& composer) {
  const Problem& problem = composer.problem();
  const View epsilon = composer.Number(problem.attributes.at("epsilon").number());
  for (int layer = 0; layer < std::ssize(problem.inputs) / 5; ++layer) {
    const auto input = [&](int i) { return composer.Input(5 * layer + i); };
    const View weights = input(0);
    const View factor = composer.Temporary(DType::kFloat32, {weights.meta.shape[0]});
    composer.Add("elementwise_chain", {input(2), input(3), epsilon}, {factor},
                 {{"expression", "multiply(x1,rsqrt(add(x0,x2)))"}});
    Dims strides = Dims::Filled(weights.meta.rank(), 0);
    strides[0] = 1;
    composer.Add("elementwise_chain", {weights, factor.As(weights.meta.shape, strides)},
                 {composer.Output(2 * layer)}, {{"expression", "multiply(x0,x1)"}});
    composer.Add("elementwise_chain", {input(4), input(1), factor},
                 {composer.Output(2 * layer + 1)},
                 {{"expression", "subtract(x0,multiply(x1,x2))"}});
  }
}

void QuantizeRows(Composer& composer) {
  const TensorMeta& x = composer.problem().inputs[0];
  const AxisView rows = LastAxisView(x.shape);
  const auto as_rows = [&](const View& view) {
    return view.As({rows.outer, rows.size}, {rows.size, 1});
  };
  const View scale = composer.Output(1).meta.is_tensor()
                         ? composer.Output(1).As({rows.outer}, {1})
                         : composer.Temporary(ComputeDType(x.dtype), {rows.outer});
  composer.Add("abs_max", {as_rows(composer.Input(0))}, {scale}, {{"quant_axis", 0}});
  composer.Add("quantize_linear", {as_rows(composer.Input(0)), scale, View()},
               {as_rows(composer.Output(0))}, composer.problem().attributes);
}

void MixedLayerNorm(Composer& composer) {
  const View x = composer.Input(0);
  const View out = composer.Temporary(DType::kFloat32, x.meta.shape);
  const View sum = composer.Output(1).meta.is_tensor() ? composer.Output(1) : out;
  composer.Input(3).meta.is_tensor() ? composer.Add("add", {x, composer.Input(3)}, {sum})
                                     : composer.Copy(x, sum);
  composer.Add("layer_norm", {sum, composer.Input(1), composer.Input(2)},
               {out, composer.Output(2), composer.Output(3)}, composer.problem().attributes);
  composer.Copy(out, composer.Output(0));
}

void MixedLayerNormGrad(Composer& composer) {
  std::vector<View> inputs(6);
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = composer.Input(i);
  const View out_grad =
      std::exchange(inputs[5], composer.Temporary(DType::kFloat32, inputs[0].meta.shape));
  const View x_grad = composer.Output(0);
  composer.Copy(out_grad, inputs[5]);
  composer.Add("layer_norm_grad", inputs, {x_grad, composer.Output(1), composer.Output(2)},
               composer.problem().attributes);
  if (composer.Input(6).meta.is_tensor())
    composer.Add("add", {x_grad, composer.Input(6)}, {x_grad});
}

}  // namespace

void RegisterAliasComposites(Registry& registry, Backend backend) {
  AddComposite(registry, backend, {"pow"}, {DType::kInt32, DType::kInt64}, Pow);
  AddComposite(registry, backend, {"pow"}, kFloatDTypes, Pow);
  AddComposite(registry, backend, {"pow_grad"}, kFloatDTypes, PowGrad);
  if (backend == Backend::kCpu)
    AddComposite(registry, backend, {"quantize_rows"}, kFloatDTypes, QuantizeRows);
  AddComposite(registry, backend, {"mixed_layer_norm"}, {DType::kFloat32}, MixedLayerNorm);
  AddComposite(registry, backend, {"mixed_layer_norm_grad"}, {DType::kFloat32}, MixedLayerNormGrad);
  AddComposite(registry, backend, {"fold_batch_norms"},
               {DType::kFloat32, DType::kFloat16, DType::kBFloat16}, FoldBatchNorms);
}

}  // namespace phi::inline v1
