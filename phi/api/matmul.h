// Typed functions for matrix products. Output pointers are taken as Call takes them.
#pragma once

#include <limits>

#include "phi/api/conv.h"

namespace phi::inline v1 {

/// Each swaps an operand's last two dims.
struct MatmulOptions {
  bool transpose_x = false;
  bool transpose_y = false;
};

/// As NumPy's matmul. int8 factors give int32.
PHI_API void Matmul(Context& context, const Tensor& x, const Tensor& y,
                    const MatmulOptions& options, Tensor* out);
PHI_API Tensor Matmul(Context& context, const Tensor& x, const Tensor& y,
                      const MatmulOptions& options = {});

/// The bias has a value for each column of the result.
using MatmulFusion = ConvFusion;

PHI_API void FusedMatmul(Context& context, const Tensor& x, const Tensor& y,
                         const MatmulFusion& fusion, const MatmulOptions& options, Tensor* out);
PHI_API Tensor FusedMatmul(Context& context, const Tensor& x, const Tensor& y,
                           const MatmulFusion& fusion, const MatmulOptions& options = {});

PHI_API void MatmulGrad(Context& context, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                        const MatmulOptions& options, Tensor* x_grad, Tensor* y_grad);

struct AttentionOptions {
  /// Both broadcast to the scores, [..., queries, keys]. The bias is added to them.
  Tensor bias = {};
  /// Where it is false, a score is `fill`.
  Tensor mask = {};
  /// Of the products. 0 stands for 1 / sqrt(depth).
  double scale = 0;
  double fill = -std::numeric_limits<double>::infinity();
  /// A query whose weights would be NaN, as when every key is masked, gives zeros.
  bool zero_nan_weights = false;
};

/// `query` is [..., queries, depth], `key` [..., keys, depth] and `value` [..., keys, any].
PHI_API void Attention(Context& context, const Tensor& query, const Tensor& key,
                       const Tensor& value, const AttentionOptions& options, Tensor* out);
PHI_API Tensor Attention(Context& context, const Tensor& query, const Tensor& key,
                         const Tensor& value, const AttentionOptions& options = {});

}  // namespace phi::inline v1
