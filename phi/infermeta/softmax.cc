#include "phi/infermeta/softmax.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {
namespace {

// The shape of the scores, with one element along the axis of the classes.
Dims LossShape(const TensorMeta& scores, const TensorMeta& label, const AttributeMap& attributes) {
  if (scores.rank() == 0) Reject("the scores need an axis of classes, got a 0-D tensor");
  const int axis = AxisOf(scores, attributes);
  if (scores.shape[axis] == 0 || scores.shape[axis] > INT32_MAX)
    Reject("there must be from 1 to ", INT32_MAX, " classes, got ", scores.shape[axis]);
  Dims shape = scores.shape;
  shape[axis] = 1;
  if (IsSet(attributes, "soft_label")) {
    if (ComputeDType(label.dtype) != ComputeDType(scores.dtype))
      Reject("a soft label must have the scores' dtype, ", scores.dtype, ", got ", label.dtype);
    RequireShape("label", label, scores.shape);
    return shape;
  }
  if (KindOf(label.dtype) != DTypeKind::kInteger)
    Reject("'label' must hold integers unless soft_label is true, got ", label.dtype);
  Dims squeezed;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (dim != axis) squeezed.push_back(shape[dim]);
  }
  RequireShape("label", label, label.rank() == shape.size() ? shape : squeezed);
  return shape;
}

TensorMeta Like(const TensorMeta& first, const Dims& shape) {
  return PackedAs(OperandLayout::kImages, {first.dtype, shape}, first, {});
}

}  // namespace

std::vector<TensorMeta> InferSoftmax(List<TensorMeta> inputs, const AttributeMap& attributes) {
  AxisOf(inputs[0], attributes);
  return {DenseLike(inputs[0])};
}

std::vector<TensorMeta> InferSoftmaxGrad(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& out = inputs[0];
  AxisOf(out, attributes);
  RequireShape("out_grad", inputs[1], out.shape);
  return {Like(out, out.shape)};
}

std::vector<TensorMeta> InferCrossEntropy(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& scores = inputs[0];
  return {Like(scores, scores.shape), Like(scores, LossShape(scores, inputs[1], attributes))};
}

std::vector<TensorMeta> InferCrossEntropyGrad(List<TensorMeta> inputs,
                                              const AttributeMap& attributes) {
  const TensorMeta& softmax = inputs[1];
  RequireShape("loss_grad", inputs[2], LossShape(softmax, inputs[0], attributes));
  return {Like(softmax, softmax.shape)};
}

}  // namespace phi::inline v1
