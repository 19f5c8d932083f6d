#include "phi/api/resample.h"

#include "phi/api/typed_calls.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

AttributeList AttributesOf(std::string_view op, const Tensor& x, const InterpOptions& options) {
  const int axes = std::clamp(x.shape().size() - 2, 1, 3);
  if (!options.size.empty() && options.size.size() != axes)
    Reject(op, ": size must hold ", axes, " values, got ", options.size);
  AttributeList attributes;
  for (int i = 0; i < options.size.size(); ++i)
    attributes.Add(std::array{"out_d", "out_h", "out_w"}[3 - axes + i], options.size[i]);
  if (options.scale != decltype(options.scale){})
    attributes.Add("scale", std::span(options.scale.data(), options.scale[1] == 0 ? 1 : axes));
  attributes.Add("align_corners", options.align_corners);
  attributes.Add("align_mode", options.align_mode);
  attributes.Add("coordinate_mode", options.coordinate_mode);
  attributes.Add("data_format", options.data_format);
  if (op == "nearest_interp") attributes.Add("nearest_mode", options.nearest_mode);
  if (op == "bicubic_interp") attributes.Add("cubic_coeff_a", options.cubic_coeff_a);
  return attributes;
}

}  // namespace

void InterpFunction::operator()(Context& context, const Tensor& x, const InterpOptions& options,
                                Tensor* output) const {
  Call(context, op_, {x}, AttributesOf(op_, x, options).list(), {output});
}
Tensor InterpFunction::operator()(Context& context, const Tensor& x,
                                  const InterpOptions& options) const {
  return Returned([&](Tensor* output) { (*this)(context, x, options, output); });
}

void InterpFunction::Grad(Context& context, const Tensor& x, const Tensor& output_grad,
                          const InterpOptions& options, Tensor* x_grad) const {
  Call(context, grad_, {x, output_grad}, AttributesOf(op_, x, options).list(), {x_grad});
}

}  // namespace phi::inline v1
