// Typed functions for matrix products. Output pointers are taken as Call takes them.
#pragma once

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

}  // namespace phi::inline v1
