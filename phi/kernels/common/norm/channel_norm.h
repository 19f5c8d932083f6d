// The batch, group and instance norms and their gradients, as every backend's engine sees them.
//
// Each takes two sums for each channel, turns those of a set of channels into coefficients, and
// applies these to each element. The sums are of gaps from a value of the set, in double precision,
// so neither a large mean nor a large spread costs them digits.
#pragma once

#include <cmath>

#include "phi/core/kernel.h"
#include "phi/infermeta/channel_norm.h"
#include "phi/kernels/common/norm/parameters.h"
#include "phi/kernels/common/numeric/math.h"

namespace phi::inline v1 {

/// Forward, of each gap and its square. Backward, of each gradient and its product with the gap.
struct NormSums {
  PHI_INLINE NormSums operator+(NormSums other) const {
    return {values + other.values, products + other.products};
  }

  double values;
  double products;
};

/// Of one channel of one sample. T is a scalar, or on the CPU a vector.
template <class T>
struct NormCoefficients {
  PHI_INLINE T Normalized(T x) const { return Math<T>::MultiplyAdd(x - mean, factor, offset); }
  /// The first product is not fused, so that a set of one element has a gradient of exactly 0.
  PHI_INLINE T InputGrad(T x, T grad) const {
    return Math<T>::MultiplyAdd(mean - x, tilt, Math<T>::Multiply(scale, grad) - mean_grad) *
           inverse;
  }

  T mean;
  T factor;
  T offset;
  T scale;
  T inverse;
  T mean_grad;
  T tilt;
};

struct NormStatistics {
  double mean;
  double variance;
  /// 1 / sqrt(variance + epsilon).
  double inverse;
};

template <class Operand>
struct ChannelNormOutputs {
  /// out or x_grad.
  Operand result;
  Operand residual_out;
  Operand z_grad;
  Operand mean_out;
  Operand variance_out;
  Operand saved_mean;
  Operand saved_variance;
  Operand scale_grad;
  Operand bias_grad;
};

/// x is packed as [samples, pixels, channels] if it is interleaved, or as [samples, channels,
/// pixels].
struct ChannelNorm {
  explicit ChannelNorm(const Problem& problem);

  /// With the operands of a run.
  ChannelNorm Bound(const KernelArgs& args) const;

  PHI_INLINE std::int64_t sets() const { return (spans_batch ? 1 : samples) * (channels / group); }
  PHI_INLINE std::int64_t SetOf(std::int64_t sample, std::int64_t channel) const {
    return ((spans_batch ? 0 : sample) * channels + channel) / group;
  }
  PHI_INLINE double set_size() const {
    return static_cast<double>((spans_batch ? samples : 1) * pixels * group);
  }
  /// Where the set's first element lies.
  PHI_INLINE std::int64_t StartOf(std::int64_t set) const {
    const std::int64_t first = set * group;
    return interleaved ? first / channels * pixels * channels + first % channels : first * pixels;
  }
  PHI_INLINE bool needs_sums() const {
    return is_gradient ? measures || out.scale_grad != nullptr || out.bias_grad != nullptr
                       : measures;
  }

  /// The statistics that the call was given: the running ones, or those that were saved.
  PHI_INLINE bool runs() const { return !measures && in.running_mean != nullptr; }
  PHI_INLINE const void* given_means() const { return runs() ? in.running_mean : in.saved_mean; }
  PHI_INLINE const void* given_spreads() const {
    return runs() ? in.running_variance : in.saved_variance;
  }
  PHI_INLINE double InverseOf(double spread) const {
    return !runs() && saves_inverse ? spread : 1 / std::sqrt(spread + epsilon);
  }
  template <class Real>
  PHI_INLINE NormStatistics Given(std::int64_t set) const {
    const double spread = static_cast<const Real*>(given_spreads())[set];
    return {static_cast<const Real*>(given_means())[set], spread, InverseOf(spread)};
  }

  PHI_INLINE NormStatistics Measured(double shift, NormSums sums) const {
    const double size = set_size() > 0 ? set_size() : 1;
    const double gap = sums.values / size;
    const double rounded = sums.products / size - gap * gap;
    const double variance = rounded < 0 ? 0 : rounded;
    return {shift + gap, variance, 1 / std::sqrt(variance + epsilon)};
  }

  /// Writes a forward op's outputs for the set. They may be its inputs.
  template <class Real>
  PHI_INLINE void Record(std::int64_t set, NormStatistics statistics) const {
    const auto write = [&](void* to, double value) {
      if (to != nullptr) static_cast<Real*>(to)[set] = static_cast<Real>(value);
    };
    write(out.saved_mean, statistics.mean);
    write(out.saved_variance, saves_inverse ? statistics.inverse : statistics.variance);
    const double size = set_size();
    const auto update = [&](const void* from, void* to, double value) {
      if (to == nullptr) return;
      const double old = static_cast<const Real*>(from)[set];
      write(to, measures && size > 0 ? momentum * old + (1 - momentum) * value : old);
    };
    update(in.running_mean, out.mean_out, statistics.mean);
    update(in.running_variance, out.variance_out,
           statistics.variance * (unbiased ? size / (size - 1) : 1));
  }

  template <class Real>
  PHI_INLINE Real ScaleOf(std::int64_t channel) const {
    return parameters.Load<Real>(in.scale, channel, 1);
  }

  template <class Real>
  PHI_INLINE Real BiasOf(std::int64_t channel) const {
    return parameters.Load<Real>(in.bias, channel, 0);
  }

  /// A gradient's `weighted` are its set's sums, each channel's times its scale.
  template <class Real>
  PHI_INLINE NormCoefficients<Real> CoefficientsOf(NormStatistics statistics, NormSums weighted,
                                                   Real scale = 1, Real bias = 0) const {
    const double factor = scale * statistics.inverse;
    const auto mean = static_cast<Real>(statistics.mean);
    const double share = measures ? 1 / set_size() : 0;
    return {
        mean,
        static_cast<Real>(factor),
        static_cast<Real>(bias + (mean - statistics.mean) * factor),
        scale,
        static_cast<Real>(statistics.inverse),
        static_cast<Real>(measures ? weighted.values * share : 0),
        static_cast<Real>(
            measures ? weighted.products * share * statistics.inverse * statistics.inverse : 0)};
  }

  DType dtype;
  NormParameters parameters;
  std::int64_t samples;
  std::int64_t channels;
  std::int64_t pixels;
  /// From one interleaved pixel of x to the next. Only a forward batch norm's can have gaps.
  std::int64_t x_pitch;
  /// The channels in a set.
  std::int64_t group;
  bool interleaved;
  bool spans_batch;
  /// The statistics are those of x, and not the running ones.
  bool measures;
  bool saves_inverse;
  bool unbiased;
  bool is_gradient;
  /// The activation's slope comes from `in.out`, since the call lacks z.
  bool slope_from_output;
  Activation activation;
  double leaky_slope;
  double epsilon;
  double momentum;

  /// -1 for an operand that the call lacks.
  ChannelNormInputs<int> input_places;
  ChannelNormOutputs<int> output_places;
  // Null until they are bound.
  ChannelNormInputs<const void*> in = {};
  ChannelNormOutputs<void*> out = {};
};

inline constexpr auto kChannelNormOps = std::to_array<std::string_view>(
    {"batch_norm", "batch_norm_grad", "fused_batch_norm_act", "fused_batch_norm_act_grad",
     "fused_bn_add_activation", "fused_bn_add_activation_grad", "group_norm", "group_norm_grad",
     "add_group_norm_silu", "add_group_norm_silu_grad", "instance_norm", "instance_norm_grad"});

}  // namespace phi::inline v1
