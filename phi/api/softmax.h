// Typed functions for softmax and its cross-entropy. Output pointers are taken as Call takes them.
#pragma once

#include "phi/api/call.h"

namespace phi::inline v1 {

PHI_API void Softmax(Context& context, const Tensor& x, int axis, Tensor* out);
PHI_API Tensor Softmax(Context& context, const Tensor& x, int axis = -1);
PHI_API void SoftmaxGrad(Context& context, const Tensor& out, const Tensor& out_grad, int axis,
                         Tensor* x_grad);

PHI_API void LogSoftmax(Context& context, const Tensor& x, int axis, Tensor* out);
PHI_API Tensor LogSoftmax(Context& context, const Tensor& x, int axis = -1);
PHI_API void LogSoftmaxGrad(Context& context, const Tensor& out, const Tensor& out_grad, int axis,
                            Tensor* x_grad);

struct CrossEntropyOptions {
  /// The label holds a probability for each class, and not one class.
  bool soft_label = false;
  /// Or else the input holds probabilities already.
  bool use_softmax = true;
  /// A label whose loss is 0.
  std::int64_t ignore_index = -100;
  int axis = -1;
};

/// `loss` has the input's shape, with size 1 along the axis.
PHI_API void CrossEntropyWithSoftmax(Context& context, const Tensor& input, const Tensor& label,
                                     const CrossEntropyOptions& options, Tensor* softmax,
                                     Tensor* loss);
PHI_API void CrossEntropyWithSoftmaxGrad(Context& context, const Tensor& label,
                                         const Tensor& softmax, const Tensor& loss_grad,
                                         const CrossEntropyOptions& options, Tensor* input_grad);

}  // namespace phi::inline v1
