#include "phi/api/softmax.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

std::array<Attribute, 4> AttributesOf(const CrossEntropyOptions& options) {
  return {{{"soft_label", options.soft_label},
           {"use_softmax", options.use_softmax},
           {"ignore_index", options.ignore_index},
           {"axis", options.axis}}};
}

}  // namespace

void Softmax(Context& context, const Tensor& x, int axis, Tensor* out) {
  Call(context, "softmax", {x}, {{"axis", axis}}, {out});
}
Tensor Softmax(Context& context, const Tensor& x, int axis) {
  return Returned([&](Tensor* out) { Softmax(context, x, axis, out); });
}
void SoftmaxGrad(Context& context, const Tensor& out, const Tensor& out_grad, int axis,
                 Tensor* x_grad) {
  Call(context, "softmax_grad", {out, out_grad}, {{"axis", axis}}, {x_grad});
}

void LogSoftmax(Context& context, const Tensor& x, int axis, Tensor* out) {
  Call(context, "log_softmax", {x}, {{"axis", axis}}, {out});
}
Tensor LogSoftmax(Context& context, const Tensor& x, int axis) {
  return Returned([&](Tensor* out) { LogSoftmax(context, x, axis, out); });
}
void LogSoftmaxGrad(Context& context, const Tensor& out, const Tensor& out_grad, int axis,
                    Tensor* x_grad) {
  Call(context, "log_softmax_grad", {out, out_grad}, {{"axis", axis}}, {x_grad});
}

void CrossEntropyWithSoftmax(Context& context, const Tensor& input, const Tensor& label,
                             const CrossEntropyOptions& options, Tensor* softmax, Tensor* loss) {
  Call(context, "cross_entropy_with_softmax", {input, label}, AttributesOf(options),
       {softmax, loss});
}
void CrossEntropyWithSoftmaxGrad(Context& context, const Tensor& label, const Tensor& softmax,
                                 const Tensor& loss_grad, const CrossEntropyOptions& options,
                                 Tensor* input_grad) {
  Call(context, "cross_entropy_with_softmax_grad", {label, softmax, loss_grad},
       AttributesOf(options), {input_grad});
}

}  // namespace phi::inline v1
