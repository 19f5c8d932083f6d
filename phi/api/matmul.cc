#include "phi/api/matmul.h"

#include "phi/api/typed_calls.h"

namespace phi::inline v1 {

void Matmul(Context& context, const Tensor& x, const Tensor& y, const MatmulOptions& options,
            Tensor* out) {
  Call(context, "matmul", {x, y}, AttributesOf(options).list(), {out});
}
Tensor Matmul(Context& context, const Tensor& x, const Tensor& y, const MatmulOptions& options) {
  return Returned([&](Tensor* out) { Matmul(context, x, y, options, out); });
}

void FusedMatmul(Context& context, const Tensor& x, const Tensor& y, const MatmulFusion& fusion,
                 const MatmulOptions& options, Tensor* out) {
  AttributeList attributes = AttributesOf(options);
  attributes.Add("activation", ToString(fusion.activation));
  attributes.Add("fuse_alpha", fusion.negative_slope);
  Call(context, "matmul", {x, y, fusion.bias, fusion.residual}, attributes.list(), {out});
}
Tensor FusedMatmul(Context& context, const Tensor& x, const Tensor& y, const MatmulFusion& fusion,
                   const MatmulOptions& options) {
  return Returned([&](Tensor* out) { FusedMatmul(context, x, y, fusion, options, out); });
}

void MatmulGrad(Context& context, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                const MatmulOptions& options, Tensor* x_grad, Tensor* y_grad) {
  Call(context, "matmul_grad", {x, y, out_grad}, AttributesOf(options).list(), {x_grad, y_grad});
}

void Attention(Context& context, const Tensor& query, const Tensor& key, const Tensor& value,
               const AttentionOptions& options, Tensor* out) {
  Call(context, "attention", {query, key, value, options.bias, options.mask},
       {{"scale", options.scale},
        {"fill", options.fill},
        {"zero_nan_weights", options.zero_nan_weights}},
       {out});
}
Tensor Attention(Context& context, const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  return Returned([&](Tensor* out) { Attention(context, query, key, value, options, out); });
}

}  // namespace phi::inline v1
