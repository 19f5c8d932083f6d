// The fused layer norm, as its kernels see it.
#pragma once

#include "phi/core/kernel.h"

namespace phi::inline v1 {

struct NormProblem {
  /// Where the mean is this many deviations from zero, its rounding error would show in the result.
  /// The mean of the gaps then corrects it.
  static constexpr int kFarDeviations = 16;
  /// A row whose sums overflow is measured again, times this. Then no row of finite values does.
  template <class Real>
  static constexpr Real kShrink = static_cast<Real>(sizeof(Real) == 4 ? 0x1p-84 : 0x1p-550);

  explicit NormProblem(const Problem& problem);

  std::int64_t rows;
  std::int64_t columns;
  double epsilon;
  double residual_alpha = 1;
  bool normalizes = true;
  /// Then out = round(factor * the norm), within the bounds.
  bool quantizes = false;
  double quant_factor = 0;
  double quant_low = 0;
  double quant_high = 0;
  bool ties_away = false;
};

/// The operands of one run of the norm. Any but x may be null.
template <class T, class Real, class Residual = T>
struct NormData {
  static NormData Of(const KernelArgs& args) {
    const auto& in = args.inputs;
    const auto& out = args.outputs;
    // mixed_layer_norm has no bias before the norm, and its residual comes last.
    constexpr bool kIsMixed = !std::same_as<Residual, T>;
    return {static_cast<const T*>(in[0]),
            kIsMixed ? nullptr : static_cast<const T*>(in[1]),
            static_cast<const Residual*>(in[kIsMixed ? 3 : 2]),
            static_cast<const Real*>(in[kIsMixed ? 1 : 3]),
            static_cast<const Real*>(in[kIsMixed ? 2 : 4]),
            out[0],
            static_cast<T*>(out[1]),
            static_cast<Real*>(out[2]),
            static_cast<Real*>(out[3])};
  }

  const T* x;
  const T* bias;
  const Residual* residual;
  const Real* norm_weight;
  const Real* norm_bias;
  void* out;
  T* residual_out;
  Real* mean;
  Real* variance;
};

}  // namespace phi::inline v1
