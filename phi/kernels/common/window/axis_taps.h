// Which positions along one axis each result of a pooling or a resampling reads, and their weights.
//
// Those ops are separable: an image's result is the product of one sparse matrix for each axis. A
// gradient applies the transposed matrices, so it gathers too, and needs no atomics.
#pragma once

#include <cmath>

#include "phi/infermeta/pool.h"
#include "phi/infermeta/resample.h"
#include "phi/kernels/common/numeric/math.h"

namespace phi::inline v1 {

template <class Real>
struct Tap {
  std::int32_t source;
  Real weight;
};

/// The taps of one result: evenly spaced sources, in order.
template <class Real>
struct TapList {
  PHI_INLINE Tap<Real> operator[](int i) const {
    return {first + i * step, weights[i * weight_step]};
  }
  PHI_INLINE std::int64_t last() const { return first + (count - 1) * step; }

  std::int32_t first;
  int count;
  std::int32_t step;
  const Real* weights;
  std::int32_t weight_step;
};

/// A table has one of these for each result, and then the weights.
struct TapSpan {
  std::int32_t first;
  std::int32_t count;
};

class AxisTaps {
 public:
  /// An axis of size 1.
  AxisTaps() = default;
  AxisTaps(const PoolAxis& axis, bool transposed);
  AxisTaps(const ResampleAxis& axis, bool transposed);

  PHI_INLINE std::int64_t sources() const { return sources_; }
  PHI_INLINE std::int64_t results() const { return results_; }
  /// No result's taps lie further apart than this, counting the first and the last.
  std::int64_t reach() const { return reach_; }
  /// The same, for the taps of so many neighbouring results.
  std::int64_t ReachOf(std::int64_t results) const;
  PHI_INLINE std::int64_t max_taps() const { return max_taps_; }
  /// Of a result far from the edges.
  double MeanTaps() const;

  /// Of every TapList.
  std::int32_t step() const { return step_; }
  std::int32_t weight_step() const { return weight_step_; }

  /// A pooling's input i lies in no window before (i * scale + low) / divisor, and in none after
  /// (i * scale + high) / divisor.
  struct Cover {
    std::int64_t scale;
    std::int64_t low;
    std::int64_t high;
    std::int64_t divisor;
  };
  Cover cover() const;

  /// A pooling has one weight for each window, and a resampling a list for each result.
  PHI_INLINE std::int64_t entries() const {
    return pools_ && pool_.output > results_ ? pool_.output : results_;
  }
  std::int64_t table_bytes(std::int64_t weight_bytes) const;

  template <class Real>
  PHI_INLINE TapList<Real> ListOf(const TapSpan* table, std::int64_t result) const {
    const TapSpan span = table[result];
    const auto* weights = reinterpret_cast<const Real*>(table + results_);
    return {span.first, span.count, step_,
            weights + (pools_ && transposed_ ? span.first : result * weight_pitch_), weight_step_};
  }

  /// Writes one of entries().
  template <class Real>
  PHI_INLINE void Tabulate(TapSpan* table, std::int64_t entry) const {
    Real* const weights = reinterpret_cast<Real*>(table + results_) + entry * weight_pitch_;
    if (pools_) {
      if (entry < pool_.output) *weights = static_cast<Real>(WindowAt(entry).weight);
      if (entry < results_) table[entry] = transposed_ ? WindowsOver(entry) : WindowAt(entry).span;
      return;
    }
    // Taps beyond an edge all fall on it. One of weight 0 is left out, unless it lies between
    // others.
    TapSpan span = {0, 0};
    const auto add = [&](std::int64_t source, double weight) {
      if (weight == 0) return;
      if (span.count == 0) span.first = static_cast<std::int32_t>(source);
      while (span.count <= source - span.first) weights[span.count++] = 0;
      weights[source - span.first] = static_cast<Real>(weights[source - span.first] + weight);
    };
    transposed_ ? ForEachSampleOf(entry, add) : ForEachNeighbour(entry, add);
    table[entry] = span;
  }

 private:
  /// The taps of a window that fall in the input.
  struct Window {
    TapSpan span;
    double weight;
  };

  PHI_INLINE static TapSpan SpanOf(std::int64_t first, std::int64_t count) {
    return count > 0 ? TapSpan{static_cast<std::int32_t>(first), static_cast<std::int32_t>(count)}
                     : TapSpan{0, 0};
  }

  template <class T>
  PHI_INLINE static T Clamp(T value, T low, T high) {
    return value < low ? low : (value > high ? high : value);
  }

  PHI_INLINE Window WindowAt(std::int64_t output) const {
    const PoolAxis& axis = pool_;
    if (axis.adaptive) {
      const std::int64_t first = output * axis.input / axis.output;
      const std::int64_t count = ((output + 1) * axis.input - 1) / axis.output + 1 - first;
      return {SpanOf(first, count), 1 / static_cast<double>(count)};
    }
    const std::int64_t start = output * axis.stride - axis.before;
    const auto taps_before = [&](std::int64_t end) {
      return Clamp<std::int64_t>((end - start + axis.dilation - 1) / axis.dilation, 0, axis.taps);
    };
    const std::int64_t skipped = taps_before(0);
    const std::int64_t count = taps_before(axis.input) - skipped;
    return {SpanOf(start + skipped * axis.dilation, count),
            1 / static_cast<double>(axis.exclusive ? count : taps_before(axis.input + axis.after))};
  }

  // The outputs o for which input + before - o * stride is a whole number of dilations, below taps.
  PHI_INLINE TapSpan WindowsOver(std::int64_t input) const {
    const PoolAxis& axis = pool_;
    if (axis.adaptive) {
      const std::int64_t first = input * axis.output / axis.input;
      return SpanOf(first, ((input + 1) * axis.output - 1) / axis.input + 1 - first);
    }
    const std::int64_t place = input + axis.before;
    const std::int64_t common = axis.dilation / step_;
    const std::int64_t earliest = place - (axis.taps - 1) * axis.dilation;
    const std::int64_t low = earliest > 0 ? (earliest + axis.stride - 1) / axis.stride : 0;
    const std::int64_t high = Clamp<std::int64_t>(place / axis.stride, 0, axis.output - 1);
    const std::int64_t first =
        low + (place / common % step_ * inverse_ + step_ - low % step_) % step_;
    return SpanOf(first, place % common == 0 && first <= high ? (high - first) / step_ + 1 : 0);
  }

  template <class Visit>
  PHI_INLINE void ForEachNeighbour(std::int64_t output, const Visit& visit) const {
    const ResampleAxis& axis = resample_;
    // Not fused, so that a planner on the host finds the same taps as a GPU.
    const double position =
        (Math<double>::Multiply(static_cast<double>(output), axis.step) + axis.start) /
        axis.divisor;
    const double below = std::floor(position);
    const double t = position - below;
    const auto visit_at = [&](int distance, double weight) {
      visit(Clamp<std::int64_t>(static_cast<std::int64_t>(below) + distance, 0, axis.input - 1),
            weight);
    };
    if (axis.method == Interpolation::kNearest) {
      const bool rounds_up = axis.rule == NearestRule::kCeil       ? t > 0
                             : axis.rule == NearestRule::kTiesDown ? t > 0.5
                                                                   : t >= 0.5;
      return visit_at(rounds_up && axis.rule != NearestRule::kFloor ? 1 : 0, 1);
    }
    if (axis.method == Interpolation::kLinear) {
      const bool is_inside = position >= 0 && position <= static_cast<double>(axis.input - 1);
      visit_at(0, is_inside ? 1 - t : 1);
      return visit_at(1, is_inside ? t : 0);
    }
    const double a = axis.cubic_slope;
    const double s = 1 - t;
    visit_at(-1, a * t * s * s);
    visit_at(0, s * (1 + t - (a + 2) * t * t));
    visit_at(1, t * (1 + s - (a + 2) * s * s));
    visit_at(2, a * s * t * t);
  }

  template <class Visit>
  PHI_INLINE void ForEachSampleOf(std::int64_t input, const Visit& visit) const {
    const ResampleAxis& axis = resample_;
    const double lowest =
        axis.step == 0
            ? 0
            : ((static_cast<double>(input) - radius()) * axis.divisor - axis.start) / axis.step;
    const auto first =
        static_cast<std::int64_t>(Clamp<double>(lowest, 0, static_cast<double>(axis.output)));
    for (std::int64_t output = first; output < first + reach_ && output < axis.output; ++output) {
      ForEachNeighbour(output, [&](std::int64_t source, double weight) {
        if (source == input) visit(output, weight);
      });
    }
  }

  /// How far from a position its neighbours can lie.
  PHI_INLINE int radius() const { return resample_.method == Interpolation::kCubic ? 2 : 1; }

  bool pools_ = true;
  bool transposed_ = false;
  PoolAxis pool_;
  ResampleAxis resample_;
  std::int64_t sources_ = 1;
  std::int64_t results_ = 1;
  std::int64_t reach_ = 1;
  std::int64_t max_taps_ = 1;
  std::int32_t step_ = 1;
  /// From one result's weights to the next's, and from one tap's.
  std::int64_t weight_pitch_ = 1;
  std::int32_t weight_step_ = 0;
  /// Of the stride modulo the dilation, both without their common factor.
  std::int64_t inverse_ = 0;
};

}  // namespace phi::inline v1
