#include "phi/api/conv.h"

#include "phi/api/call.h"

namespace phi::inline v1 {
namespace {

// On the stack, so that a warm call allocates nothing.
class ConvAttributes {
 public:
  ConvAttributes(const ConvOptions& options, bool transposed) {
    Add("strides", options.strides);
    Add("paddings", options.paddings);
    Add("padding_algorithm", options.padding_algorithm);
    Add("dilations", options.dilations);
    Add("groups", options.groups);
    Add("data_format", options.data_format);
    // A plain convolution is given these only so that it can refuse them.
    if (transposed || !options.output_padding.empty())
      Add("output_padding", options.output_padding);
    if (transposed || !options.output_size.empty()) Add("output_size", options.output_size);
  }

  void Add(std::string_view name, AttributeValue value) {
    attributes_[size_++] = {name, std::move(value)};
  }
  List<Attribute> list() const { return {attributes_.data(), size_}; }

 private:
  std::array<Attribute, 10> attributes_;
  std::size_t size_ = 0;
};

}  // namespace

void ConvFunction::operator()(Context& context, const Tensor& input, const Tensor& filter,
                              const ConvOptions& options, Tensor* out) const {
  Call(context, ops_.plain, {input, filter}, ConvAttributes(options, ops_.transposed).list(),
       {out});
}

Tensor ConvFunction::operator()(Context& context, const Tensor& input, const Tensor& filter,
                                const ConvOptions& options) const {
  Tensor out;
  (*this)(context, input, filter, options, &out);
  return out;
}

void ConvFunction::Fused(Context& context, const Tensor& input, const Tensor& filter,
                         const ConvFusion& fusion, const ConvOptions& options, Tensor* out) const {
  ConvAttributes attributes(options, ops_.transposed);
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
  Call(context, ops_.grad, {input, filter, out_grad},
       ConvAttributes(options, ops_.transposed).list(), {input_grad, filter_grad});
}

}  // namespace phi::inline v1
