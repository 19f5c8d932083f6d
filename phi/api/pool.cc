#include "phi/api/pool.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {
namespace {

// Of the ops of 1, 2 and 3 dims. For any other rank, the nearest one gives the error.
std::string_view ForRank(const Tensor& x, const std::array<std::string_view, 3>& ops) {
  return ops[std::clamp(x.shape().size() - 3, 0, 2)];
}

// `type` is empty for the ops with a mask.
AttributeList AttributesOf(const PoolOptions& options, std::string_view type) {
  AttributeList attributes;
  attributes.Add("kernel_size", options.kernel_size);
  attributes.Add("strides", options.strides);
  attributes.Add("paddings", options.paddings);
  attributes.Add("dilations", options.dilations);
  attributes.Add("ceil_mode", options.ceil_mode);
  attributes.Add("global_pooling", options.global_pooling);
  attributes.Add("adaptive", options.adaptive);
  attributes.Add("padding_algorithm", options.padding_algorithm);
  attributes.Add("data_format", options.data_format);
  if (type.empty()) return attributes;
  attributes.Add("exclusive", options.exclusive);
  attributes.Add("pooling_type", type);
  return attributes;
}

}  // namespace

void PoolFunction::operator()(Context& context, const Tensor& x, const PoolOptions& options,
                              Tensor* out) const {
  Call(context, ForRank(x, {"pool1d", "pool2d", "pool3d"}), {x},
       AttributesOf(options, type_).list(), {out});
}
Tensor PoolFunction::operator()(Context& context, const Tensor& x,
                                const PoolOptions& options) const {
  return Returned([&](Tensor* out) { (*this)(context, x, options, out); });
}

void PoolFunction::Grad(Context& context, const Tensor& x, const Tensor& out_grad,
                        const PoolOptions& options, Tensor* x_grad) const {
  Call(context, ForRank(x, {"pool1d_grad", "pool2d_grad", "pool3d_grad"}), {x, Tensor(), out_grad},
       AttributesOf(options, type_).list(), {x_grad});
}

void MaxPoolWithIndex(Context& context, const Tensor& x, const PoolOptions& options, Tensor* out,
                      Tensor* mask) {
  Call(context,
       ForRank(x, {"max_pool1d_with_index", "max_pool2d_with_index", "max_pool3d_with_index"}), {x},
       AttributesOf(options, {}).list(), {out, mask});
}

void MaxPoolWithIndexGrad(Context& context, const Tensor& x, const Tensor& mask,
                          const Tensor& out_grad, const PoolOptions& options, Tensor* x_grad) {
  Call(context,
       ForRank(x, {"max_pool1d_with_index_grad", "max_pool2d_with_index_grad",
                   "max_pool3d_with_index_grad"}),
       {x, mask, out_grad}, AttributesOf(options, {}).list(), {x_grad});
}

void SqueezeExcite(Context& context, const Tensor& x, const Tensor& squeeze_weight,
                   const Tensor& excite_weight, const SqueezeExciteOptions& options, Tensor* out) {
  Call(context, "squeeze_excite",
       {x, squeeze_weight, options.squeeze_bias, excite_weight, options.excite_bias},
       {{"activation", ToString(options.activation)},
        {"fuse_alpha", options.negative_slope},
        {"gate", options.gate},
        {"slope", options.slope},
        {"offset", options.offset},
        {"data_format", options.data_format}},
       {out});
}

}  // namespace phi::inline v1
