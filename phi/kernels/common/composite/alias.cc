// Ops that are special cases of others.
#include "phi/kernels/common/composite/composite.h"
#include "phi/kernels/common/elementwise/host_scalars.h"
#include "phi/kernels/common/numeric/element_type.h"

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

void LayerNorm(Composer& composer) {
  composer.Add("fused_bias_residual_layernorm",
               {composer.Input(0), View(), View(), composer.Input(1), composer.Input(2)},
               {composer.Output(0), View(), composer.Output(1), composer.Output(2)},
               composer.problem().attributes);
}

}  // namespace

void RegisterAliasComposites(Registry& registry, Backend backend) {
  AddComposite(registry, backend, {"pow"}, {DType::kInt32, DType::kInt64}, Pow);
  AddComposite(registry, backend, {"pow"}, kFloatDTypes, Pow);
  AddComposite(registry, backend, {"pow_grad"}, kFloatDTypes, PowGrad);
  AddComposite(registry, backend, {"layer_norm"}, kFloatDTypes, LayerNorm);
}

}  // namespace phi::inline v1
