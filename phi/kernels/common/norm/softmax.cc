#include "phi/kernels/common/norm/softmax.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {

SoftmaxProblem::SoftmaxProblem(const Problem& problem)
    : is_gradient(!problem.op->forward_op.empty()), dtype(problem.dtype) {
  const AttributeMap& attributes = problem.attributes;
  form = attributes.contains("soft_label")     ? Form::kCrossEntropy
         : problem.op->name.starts_with("log") ? Form::kLogSoftmax
                                               : Form::kSoftmax;
  const bool has_labels = form == Form::kCrossEntropy;
  const TensorMeta& x = problem.inputs[has_labels && is_gradient ? 1 : 0];
  const int axis = AxisOf(x, attributes);
  const std::int64_t size = x.rank() == 0 ? 1 : x.shape[axis];
  const std::int64_t inner = size == 1 ? 1 : x.strides[axis];
  view = {NumElements(x.shape) / size / inner, size, inner};
  if (!has_labels) return;

  const TensorMeta& label = problem.inputs[is_gradient ? 0 : 1];
  soft_label = IsSet(attributes, "soft_label");
  use_softmax = IsSet(attributes, "use_softmax");
  ignore_index = attributes.at("ignore_index").integer();
  label_dtype = label.dtype;
  if (label.rank() < x.rank() && axis != 1 && x.rank() > 2 && Image(x, {}).channels_innermost) {
    label_channels = x.shape[1];
    label_pixels = NumElements(label.shape) / label_channels / (axis == 0 ? 1 : x.shape[0]);
  }
}

}  // namespace phi::inline v1
