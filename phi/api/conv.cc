#include "phi/api/conv.h"

#include "phi/api/call.h"
#include "phi/api/typed_calls.h"

namespace phi::inline v1 {

void ConvFunction::operator()(Context& context, const Tensor& input, const Tensor& filter,
                              const ConvOptions& options, Tensor* out) const {
  Call(context, ops_.plain, {input, filter}, AttributesOf(options, ops_.transposed).list(), {out});
}

Tensor ConvFunction::operator()(Context& context, const Tensor& input, const Tensor& filter,
                                const ConvOptions& options) const {
  Tensor out;
  (*this)(context, input, filter, options, &out);
  return out;
}

void ConvFunction::Fused(Context& context, const Tensor& input, const Tensor& filter,
                         const ConvFusion& fusion, const ConvOptions& options, Tensor* out) const {
  AttributeList attributes = AttributesOf(options, ops_.transposed);
  attributes.Add("activation", ToString(fusion.activation));
  attributes.Add("fuse_alpha", fusion.negative_slope);
  Call(context, ops_.fused, {input, filter, fusion.bias, fusion.residual}, attributes.list(),
       {out});
}

Tensor ConvFunction::Fused(Context& context, const Tensor& input, const Tensor& filter,
                           const ConvFusion& fusion, const ConvOptions& options) const {
  Tensor out;
  Fused(context, input, filter, fusion, options, &out);
  return out;
}

void ConvFunction::Grad(Context& context, const Tensor& input, const Tensor& filter,
                        const Tensor& out_grad, const ConvOptions& options, Tensor* input_grad,
                        Tensor* filter_grad) const {
  Call(context, ops_.grad, {input, filter, out_grad}, AttributesOf(options, ops_.transposed).list(),
       {input_grad, filter_grad});
}

}  // namespace phi::inline v1
