#include "phi/kernels/common/reduce/axis_view.h"

#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {

AxisView AbsMaxView(const Problem& problem) {
  const TensorMeta& x = problem.inputs[0];
  const std::int64_t elements = NumElements(x.shape);
  const std::int64_t size = problem.outputs[0].shape[0];
  if (size == 1 || elements == 0) return {1, size, elements};
  const std::int64_t inner = x.strides[QuantAxis(x, problem.attributes).value_or(0)];
  return {elements / size / inner, size, inner};
}

AxisView LastAxisView(const Dims& shape) {
  return {NumElements(Dims(std::span(shape.begin(), shape.end() - 1))), shape[shape.size() - 1], 1};
}

}  // namespace phi::inline v1
