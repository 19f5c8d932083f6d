#include "phi/api/reduce.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

std::array<Attribute, 2> AttributesOf(const ReduceOptions& options) {
  return {{{"axis", options.axis}, {"keepdim", options.keepdim}}};
}

std::array<Attribute, 4> AttributesOf(const ArgOptions& options) {
  return {{{"axis", options.axis},
           {"keepdims", options.keepdims},
           {"flatten", options.flatten},
           {"dtype", options.dtype}}};
}

}  // namespace

void ReduceFunction::operator()(Context& context, const Tensor& x, const ReduceOptions& options,
                                Tensor* out) const {
  Call(context, op_, {x}, AttributesOf(options), {out});
}
Tensor ReduceFunction::operator()(Context& context, const Tensor& x,
                                  const ReduceOptions& options) const {
  return Returned([&](Tensor* out) { (*this)(context, x, options, out); });
}

void ReduceFunction::Grad(Context& context, const Tensor& x, const Tensor& out,
                          const Tensor& out_grad, const ReduceOptions& options,
                          Tensor* x_grad) const {
  if (op_ == "sum" || op_ == "mean")
    return Call(context, grad_, {x, out_grad}, AttributesOf(options), {x_grad});
  Call(context, grad_, {x, out, out_grad}, AttributesOf(options), {x_grad});
}

void Argmax(Context& context, const Tensor& x, const ArgOptions& options, Tensor* out) {
  Call(context, "argmax", {x}, AttributesOf(options), {out});
}
Tensor Argmax(Context& context, const Tensor& x, const ArgOptions& options) {
  return Returned([&](Tensor* out) { Argmax(context, x, options, out); });
}

void Argmin(Context& context, const Tensor& x, const ArgOptions& options, Tensor* out) {
  Call(context, "argmin", {x}, AttributesOf(options), {out});
}
Tensor Argmin(Context& context, const Tensor& x, const ArgOptions& options) {
  return Returned([&](Tensor* out) { Argmin(context, x, options, out); });
}

}  // namespace phi::inline v1
