#include "phi/kernels/common/norm/layer_norm.h"

#include <cmath>

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/norm.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {

NormProblem::NormProblem(const Problem& problem) : parameters(problem) {
  const auto real = [&](const char* name) { return problem.attributes.at(name).number().real(); };
  const TensorMeta& x = problem.inputs[kNormX];
  const std::int64_t* split = x.shape.begin() + FirstNormalizedDim(x, problem.attributes);
  rows = NumElements(Dims(std::span(x.shape.begin(), split)));
  columns = NumElements(Dims(std::span(split, x.shape.end())));
  epsilon = real("epsilon");
  const OpDef& op = *problem.op;
  const bool is_fused = problem.attributes.contains("residual_alpha");
  places = {.bias = is_fused ? kNormXBias : -1,
            .residual = PlaceOf(op.inputs, "residual"),
            .norm_weight = PlaceOf(op.inputs, is_fused ? "norm_weight" : "scale"),
            .residual_out = PlaceOf(op.outputs, "residual_out"),
            .mean = PlaceOf(op.outputs, "mean")};
  if (!is_fused) return;
  residual_alpha = real("residual_alpha");
  normalizes = Normalizes(problem.inputs);
  quantizes = problem.outputs[kNormOut].dtype == DType::kInt8;
  quant_factor = real("quant_max_bound") * real("quant_scale");
  quant_low = std::trunc(real("quant_min_bound"));
  quant_high = std::trunc(real("quant_max_bound"));
  ties_away = RoundsTiesAway(problem.attributes, "quant_round_type");
}

}  // namespace phi::inline v1
