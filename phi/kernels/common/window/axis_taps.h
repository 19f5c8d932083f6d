// Which positions along one axis each result of a pooling or a resampling reads, and their weights.
//
// Those ops are separable: an image's result is the product of one sparse matrix for each axis. A
// gradient applies the transposed matrices, so it gathers too, and needs no atomics.
#pragma once

#include <cmath>

#include "phi/infermeta/pool.h"
#include "phi/infermeta/resample.h"
#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1 {

template <class Real>
struct Tap {
  std::int32_t source;
  Real weight;
};

/// The taps of one result, in the order of their sources. No weight is 0, so a NaN does not spread.
template <class Real>
struct TapList {
  const Tap<Real>* taps;
  int count;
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
  /// A table has so many entries for each result. The first holds the number of taps.
  PHI_INLINE std::int64_t pitch() const { return pitch_; }

  template <class Real>
  PHI_INLINE TapList<Real> ListOf(const Tap<Real>* table, std::int64_t result) const {
    return {table + result * pitch_ + 1, table[result * pitch_].source};
  }

  template <class Real>
  PHI_INLINE void Tabulate(Tap<Real>* table, std::int64_t result) const {
    Tap<Real>* const list = table + result * pitch_;
    int count = 0;
    const auto add = [&](std::int64_t source, double weight) {
      if (weight == 0) return;
      // Taps beyond an edge all fall on it.
      if (count > 0 && list[count].source == source) {
        list[count].weight = static_cast<Real>(list[count].weight + weight);
      } else {
        list[++count] = {static_cast<std::int32_t>(source), static_cast<Real>(weight)};
      }
    };
    if (pools_) {
      transposed_ ? ForEachWindowOver(result, add) : ForEachInWindow(result, add);
    } else {
      transposed_ ? ForEachSampleOf(result, add) : ForEachNeighbour(result, add);
    }
    list[0].source = count;
  }

 private:
  /// The taps of a window that fall in the input.
  struct Window {
    std::int64_t first;
    std::int64_t count;
    double weight;
  };

  template <class T>
  PHI_INLINE static T Clamp(T value, T low, T high) {
    return value < low ? low : (value > high ? high : value);
  }

  PHI_INLINE Window WindowAt(std::int64_t output) const {
    const PoolAxis& axis = pool_;
    if (axis.adaptive) {
      const std::int64_t first = output * axis.input / axis.output;
      const std::int64_t count = ((output + 1) * axis.input - 1) / axis.output + 1 - first;
      return {first, count, 1 / static_cast<double>(count)};
    }
    const std::int64_t start = output * axis.stride - axis.before;
    const auto taps_before = [&](std::int64_t end) {
      return Clamp<std::int64_t>((end - start + axis.dilation - 1) / axis.dilation, 0, axis.taps);
    };
    const std::int64_t skipped = taps_before(0);
    const std::int64_t count = taps_before(axis.input) - skipped;
    return {start + skipped * axis.dilation, count,
            1 / static_cast<double>(axis.exclusive ? count : taps_before(axis.input + axis.after))};
  }

  template <class Visit>
  PHI_INLINE void ForEachInWindow(std::int64_t output, const Visit& visit) const {
    const Window window = WindowAt(output);
    for (std::int64_t i = 0; i < window.count; ++i)
      visit(window.first + i * pool_.dilation, window.weight);
  }

  template <class Visit>
  PHI_INLINE void ForEachWindowOver(std::int64_t input, const Visit& visit) const {
    const PoolAxis& axis = pool_;
    const std::int64_t last = axis.adaptive ? ((input + 1) * axis.output - 1) / axis.input
                                            : (input + axis.before) / axis.stride;
    const std::int64_t first = Clamp<std::int64_t>(last - reach_ + 1, 0, axis.output);
    for (std::int64_t output = first; output <= last && output < axis.output; ++output) {
      const Window window = WindowAt(output);
      const std::int64_t distance = input - window.first;
      if (distance >= 0 && distance < window.count * axis.dilation && distance % axis.dilation == 0)
        visit(output, window.weight);
    }
  }

  template <class Visit>
  PHI_INLINE void ForEachNeighbour(std::int64_t output, const Visit& visit) const {
    const ResampleAxis& axis = resample_;
    const double position = (static_cast<double>(output) * axis.step + axis.start) / axis.divisor;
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
  std::int64_t pitch_ = 2;
};

}  // namespace phi::inline v1
