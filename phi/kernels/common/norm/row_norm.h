// The RMS norm, and the gradients of it and of the layer norm, as their kernels see them.
#pragma once

#include <cmath>

#include "phi/infermeta/norm.h"
#include "phi/kernels/common/norm/parameters.h"

namespace phi::inline v1 {

struct RowNorm {
  explicit RowNorm(const Problem& problem) : parameters(problem) {
    const TensorMeta& x = problem.inputs[0];
    const std::int64_t* split = x.shape.begin() + FirstNormalizedDim(x, problem.attributes);
    rows = NumElements(Dims(std::span(x.shape.begin(), split)));
    columns = NumElements(Dims(std::span(split, x.shape.end())));
    epsilon = problem.attributes.at("epsilon").number().real();
    centres = problem.op->forward_op == "layer_norm";
  }

  std::int64_t rows;
  std::int64_t columns;
  double epsilon;
  /// It takes the mean out, as the layer norm does.
  bool centres;
  NormParameters parameters;
};

/// The operands of one run of a gradient. Any output may be null, and so may the scale. On a GPU
/// the scale and the parameters' gradients may be narrow, as RowNorm::parameters says.
template <class Real>
struct RowNormGradData {
  static RowNormGradData Of(const RowNorm& norm, const KernelArgs& args) {
    const auto reals = [&](std::size_t i) { return static_cast<const Real*>(args.inputs[i]); };
    const std::size_t last = norm.centres ? 5 : 3;
    return {args.inputs[0],
            reals(1),
            norm.centres ? reals(last - 2) : nullptr,
            reals(last - 1),
            args.inputs[last],
            args.inputs.size() > last + 1 ? args.inputs[last + 1] : nullptr,
            args.outputs[0],
            static_cast<Real*>(args.outputs[1]),
            norm.centres ? static_cast<Real*>(args.outputs[2]) : nullptr};
  }

  PHI_INLINE Real MeanOf(std::int64_t row) const { return mean != nullptr ? mean[row] : 0; }
  PHI_INLINE Real InverseOf(std::int64_t row, double epsilon) const {
    return Inverse(spread[row], epsilon);
  }
  PHI_INLINE Real Inverse(Real of_row, double epsilon) const {
    return mean != nullptr ? 1 / std::sqrt(of_row + static_cast<Real>(epsilon)) : of_row;
  }

  const void* x;
  const Real* scale;
  const Real* mean;
  /// The layer norm's variance, or the RMS norm's invvar.
  const Real* spread;
  const void* out_grad;
  /// mixed_layer_norm_grad adds it to x_grad.
  const void* residual_out_grad;
  void* x_grad;
  Real* scale_grad;
  Real* bias_grad;
};

}  // namespace phi::inline v1
