// The layer norm, plain, mixed or fused, as its kernels see it.
#pragma once

#include "phi/kernels/common/norm/parameters.h"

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
  NormParameters parameters;
  /// Of the operands that the ops have in different places, or lack.
  struct {
    int bias, residual, norm_weight, residual_out, mean;
  } places;
};

/// The operands of one run of the norm. Any but x may be null.
template <class T, class Real, class Residual = T>
struct NormData {
  static NormData Of(const NormProblem& norm, const KernelArgs& args) {
    const auto in = [&](int place) { return place < 0 ? nullptr : args.inputs[place]; };
    const auto out = [&](int place) { return place < 0 ? nullptr : args.outputs[place]; };
    const auto& places = norm.places;
    return {static_cast<const T*>(in(0)),
            static_cast<const T*>(in(places.bias)),
            static_cast<const Residual*>(in(places.residual)),
            static_cast<const Real*>(in(places.norm_weight)),
            static_cast<const Real*>(in(places.norm_weight + 1)),
            out(0),
            static_cast<T*>(out(places.residual_out)),
            static_cast<Real*>(out(places.mean)),
            static_cast<Real*>(out(places.mean + 1))};
  }

  const T* x;
  const T* bias;
  const Residual* residual;
  /// On a GPU these two may be narrow, as NormProblem::parameters says.
  const Real* norm_weight;
  const Real* norm_bias;
  void* out;
  T* residual_out;
  Real* mean;
  Real* variance;
};

}  // namespace phi::inline v1
