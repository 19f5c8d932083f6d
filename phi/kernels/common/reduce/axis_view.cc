#include "phi/kernels/common/reduce/axis_view.h"

#include "phi/infermeta/norm.h"
#include "phi/infermeta/quantize.h"
#include "phi/kernels/common/numeric/element_type.h"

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

void AddRowCandidate(Registry& registry, Backend backend, const char* op, KernelFactory make) {
  const auto prepare = [make](const Problem& problem, Context& context) {
    return Offer::Accept(make(problem, context));
  };
  for (const DType dtype : kFloatDTypes)
    registry.AddCandidate({op, backend, dtype}, {"rows", prepare});
}

}  // namespace phi::inline v1
