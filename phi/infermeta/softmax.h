// Output descriptions of softmax and of its cross-entropy. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

std::vector<TensorMeta> InferSoftmax(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferSoftmaxGrad(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferCrossEntropy(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferCrossEntropyGrad(List<TensorMeta> inputs,
                                              const AttributeMap& attributes);

}  // namespace phi::inline v1
