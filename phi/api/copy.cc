#include "phi/api/copy.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

AttributeValue Borrowed(List<std::int64_t> list) {
  return NumberList<std::int64_t>::Borrowing(list);
}

std::array<Attribute, 4> AttributesOf(const Pad3dOptions& options) {
  return {{{"paddings", options.paddings},
           {"mode", options.mode},
           {"pad_value", options.pad_value},
           {"data_format", options.data_format}}};
}

}  // namespace

void Concat(Context& context, List<Input> x, int axis, Tensor* out) {
  Call(context, "concat", x, {{"axis", axis}}, {out});
}
Tensor Concat(Context& context, List<Input> x, int axis) {
  return Returned([&](Tensor* out) { Concat(context, x, axis, out); });
}
void ConcatGrad(Context& context, List<Input> x_and_out_grad, int axis, List<Tensor*> x_grad) {
  Call(context, "concat_grad", x_and_out_grad, {{"axis", axis}}, x_grad);
}

void Split(Context& context, const Tensor& x, List<std::int64_t> sections, int axis,
           List<Tensor*> out) {
  Call(context, "split", {x}, {{"sections", Borrowed(sections)}, {"axis", axis}}, out);
}
void SplitGrad(Context& context, List<Input> out_grad, int axis, Tensor* x_grad) {
  Call(context, "split_grad", out_grad, {{"axis", axis}}, {x_grad});
}
void SplitWithNum(Context& context, const Tensor& x, int axis, List<Tensor*> out) {
  Call(context, "split_with_num", {x}, {{"num", std::ssize(out)}, {"axis", axis}}, out);
}
void SplitWithNumGrad(Context& context, List<Input> out_grad, int axis, Tensor* x_grad) {
  Call(context, "split_with_num_grad", out_grad, {{"axis", axis}}, {x_grad});
}

void Pad(Context& context, const Tensor& x, List<std::int64_t> paddings, double pad_value,
         Tensor* out) {
  Call(context, "pad", {x}, {{"paddings", Borrowed(paddings)}, {"pad_value", pad_value}}, {out});
}
Tensor Pad(Context& context, const Tensor& x, List<std::int64_t> paddings, double pad_value) {
  return Returned([&](Tensor* out) { Pad(context, x, paddings, pad_value, out); });
}
void PadGrad(Context& context, const Tensor& x, const Tensor& out_grad, List<std::int64_t> paddings,
             Tensor* x_grad) {
  Call(context, "pad_grad", {x, out_grad}, {{"paddings", Borrowed(paddings)}}, {x_grad});
}

void Pad3d(Context& context, const Tensor& x, const Pad3dOptions& options, Tensor* out) {
  Call(context, "pad3d", {x}, AttributesOf(options), {out});
}
Tensor Pad3d(Context& context, const Tensor& x, const Pad3dOptions& options) {
  return Returned([&](Tensor* out) { Pad3d(context, x, options, out); });
}
void Pad3dGrad(Context& context, const Tensor& x, const Tensor& out_grad,
               const Pad3dOptions& options, Tensor* x_grad) {
  Call(context, "pad3d_grad", {x, out_grad}, AttributesOf(options), {x_grad});
}

void ShuffleFunction::operator()(Context& context, const Tensor& x, const ShuffleOptions& options,
                                 Tensor* out) const {
  Call(context, op_, {x}, {{factor_, options.factor}, {"data_format", options.data_format}}, {out});
}
Tensor ShuffleFunction::operator()(Context& context, const Tensor& x,
                                   const ShuffleOptions& options) const {
  return Returned([&](Tensor* out) { (*this)(context, x, options, out); });
}
void ShuffleFunction::Grad(Context& context, const Tensor& out_grad, const ShuffleOptions& options,
                           Tensor* x_grad) const {
  Call(context, grad_, {out_grad},
       {{factor_, options.factor}, {"data_format", options.data_format}}, {x_grad});
}

}  // namespace phi::inline v1
