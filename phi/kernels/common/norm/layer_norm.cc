#include "phi/kernels/common/norm/layer_norm.h"

#include <cmath>

#include "phi/infermeta/norm.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {

NormProblem::NormProblem(const Problem& problem) {
  const auto real = [&](const char* name) { return problem.attributes.at(name).number().real(); };
  const TensorMeta& x = problem.inputs[kNormX];
  const std::int64_t* split = x.shape.begin() + FirstNormalizedDim(x, problem.attributes);
  rows = NumElements(Dims(std::span(x.shape.begin(), split)));
  columns = NumElements(Dims(std::span(split, x.shape.end())));
  epsilon = real("epsilon");
  if (problem.op->name == "mixed_layer_norm") return;
  residual_alpha = real("residual_alpha");
  normalizes = Normalizes(problem.inputs);
  quantizes = problem.outputs[kNormOut].dtype == DType::kInt8;
  quant_factor = real("quant_max_bound") * real("quant_scale");
  quant_low = std::trunc(real("quant_min_bound"));
  quant_high = std::trunc(real("quant_max_bound"));
  ties_away = RoundsTiesAway(problem.attributes, "quant_round_type");
}

}  // namespace phi::inline v1
