#include "phi/api/conv.h"

#include <array>

#include "phi/api/call.h"
#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

// On the stack, so that a warm call allocates nothing.
class OpName {
 public:
  OpName(std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts)
      size_ += part.copy(letters_.data() + size_, letters_.size() - size_);
  }
  std::string_view view() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 64> letters_;
  std::size_t size_ = 0;
};

AttributeList AttributesFor(std::string_view op, const ConvOptions& options) {
  return AttributesOf(options, op.ends_with("_transpose"));
}

}  // namespace

void ConvFunction::operator()(Context& context, const Tensor& input, const Tensor& filter,
                              const ConvOptions& options, Tensor* out) const {
  Call(context, op_, {input, filter}, AttributesFor(op_, options).list(), {out});
}

Tensor ConvFunction::operator()(Context& context, const Tensor& input, const Tensor& filter,
                                const ConvOptions& options) const {
  return Returned([&](Tensor* out) { (*this)(context, input, filter, options, out); });
}

void ConvFunction::Fused(Context& context, const Tensor& input, const Tensor& filter,
                         const ConvFusion& fusion, const ConvOptions& options, Tensor* out) const {
  constexpr std::string_view kDepthwise = "depthwise_";
  const OpName fused = {"fused_", op_.substr(op_.starts_with(kDepthwise) ? kDepthwise.size() : 0),
                        "_add_act"};
  AttributeList attributes = AttributesFor(op_, options);
  attributes.Add("activation", ToString(fusion.activation));
  attributes.Add("fuse_alpha", fusion.negative_slope);
  Call(context, fused.view(), {input, filter, fusion.bias, fusion.residual}, attributes.list(),
       {out});
}

Tensor ConvFunction::Fused(Context& context, const Tensor& input, const Tensor& filter,
                           const ConvFusion& fusion, const ConvOptions& options) const {
  return Returned([&](Tensor* out) { Fused(context, input, filter, fusion, options, out); });
}

void ConvFunction::Grad(Context& context, const Tensor& input, const Tensor& filter,
                        const Tensor& out_grad, const ConvOptions& options, Tensor* input_grad,
                        Tensor* filter_grad) const {
  Call(context, OpName{op_, "_grad"}.view(), {input, filter, out_grad},
       AttributesFor(op_, options).list(), {input_grad, filter_grad});
}

void ConvFunction::DoubleGrad(Context& context, const Tensor& input, const Tensor& filter,
                              const Tensor& grad_out, const Tensor& grad_input_grad,
                              const Tensor& grad_filter_grad, const ConvOptions& options,
                              Tensor* input_grad, Tensor* filter_grad,
                              Tensor* grad_out_grad) const {
  Call(context, OpName{op_, "_double_grad"}.view(),
       {input, filter, grad_out, grad_input_grad, grad_filter_grad},
       AttributesFor(op_, options).list(), {input_grad, filter_grad, grad_out_grad});
}

}  // namespace phi::inline v1
