// All the gradients of a layer or RMS norm in one pass over memory, for rows that a warp can hold.
#pragma once

#include <optional>

#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/common/norm/row_norm.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class ShortRowGrad {
 public:
  struct Params {
    RowNorm norm;
    int members_log2;
    RowNormGradData<float> data = {};
    NormSums* partials = nullptr;
  };

  /// Nothing in float64, or unless the rows are short and whole vectors.
  static std::optional<ShortRowGrad> Of(const RowNorm& norm, DType x_dtype, DType grad_dtype);

  std::int64_t parts() const { return parts_; }

  /// Writes x_grad, and the columns' sums as [parts, columns]. The tensors are aligned to vectors.
  void Run(Stream stream, const RowNormGradData<float>& data, NormSums* partials) const {
    launch_(stream, {params_.norm, params_.members_log2, data, partials});
  }

 private:
  ShortRowGrad(const Params& params, std::int64_t parts, const Launch<Params>& launch)
      : params_(params), parts_(parts), launch_(launch) {}

  Params params_;
  std::int64_t parts_;
  Launch<Params> launch_;
};

}  // namespace phi::inline v1::gpu
