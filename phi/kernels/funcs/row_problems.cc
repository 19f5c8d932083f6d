#include "phi/kernels/funcs/row_problems.h"

#include <cmath>

#include "phi/infermeta/quantized.h"
#include "phi/infermeta/rows.h"
#include "phi/kernels/funcs/element_type.h"

namespace phi::inline v1 {

AxisView SoftmaxView(const Problem& problem) {
  const TensorMeta& x = problem.inputs[0];
  const int axis = AxisOf(x, problem.attributes, "axis");
  const std::int64_t size = x.rank() == 0 ? 1 : x.shape[axis];
  const std::int64_t inner = size == 1 ? 1 : x.strides[axis];
  return {NumElements(x.shape) / size / inner, size, inner};
}

AxisView AbsMaxView(const Problem& problem) {
  const TensorMeta& x = problem.inputs[0];
  const std::int64_t elements = NumElements(x.shape);
  const std::int64_t size = problem.outputs[0].shape[0];
  if (size == 1 || elements == 0) return {1, size, elements};
  const std::int64_t inner = x.strides[QuantAxis(x, problem.attributes).value_or(0)];
  return {elements / size / inner, size, inner};
}

NormProblem::NormProblem(const Problem& problem) {
  const auto real = [&](const char* name) { return problem.attributes.at(name).number().real(); };
  const TensorMeta& x = problem.inputs[kNormX];
  const std::int64_t* split = x.shape.begin() + AxisOf(x, problem.attributes, "begin_norm_axis");
  rows = NumElements(Dims(std::span(x.shape.begin(), split)));
  columns = NumElements(Dims(std::span(split, x.shape.end())));
  epsilon = real("epsilon");
  residual_alpha = real("residual_alpha");
  normalizes = Normalizes(problem.inputs);
  quantizes = problem.outputs[kNormOut].dtype == DType::kInt8;
  quant_factor = real("quant_max_bound") * real("quant_scale");
  quant_low = std::trunc(real("quant_min_bound"));
  quant_high = std::trunc(real("quant_max_bound"));
  ties_away = RoundsTiesAway(problem.attributes, "quant_round_type");
}

void AddRowCandidate(Registry& registry, Backend backend, const char* op, KernelFactory make) {
  const auto prepare = [make](const Problem& problem, Context& context) {
    return Offer::Accept(make(problem, context));
  };
  for (const DType dtype : kFloatDTypes)
    registry.AddCandidate({op, backend, dtype}, {"rows", prepare});
}

}  // namespace phi::inline v1
