// The transforms of F(4, 3), at the points 0, ±p, ±q and infinity.
//
// With p = 5/8 and q = 3/2 its error is well under that of the usual ±1 and ±2.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/simd/lanes.h"
#include "phi/kernels/funcs/conv_problem.h"

namespace phi::inline v1::cpu::winograd {

inline constexpr int kTaps = 3;
inline constexpr int kOutputs = 4;
inline constexpr int kInputs = kOutputs + kTaps - 1;
inline constexpr int kPoints = kInputs * kInputs;

inline constexpr double kP = 0.625;
inline constexpr double kQ = 1.5;

template <int kSize>
using Line = std::array<Vec, kSize>;

PHI_INLINE Vec Times(double factor, Vec x) { return Broadcast(static_cast<float>(factor)) * x; }
/// factor * x + y.
PHI_INLINE Vec Mix(double factor, Vec x, Vec y) {
  return MultiplyAdd(Broadcast(static_cast<float>(factor)), x, y);
}

struct InputTransform {
  static constexpr int kFrom = kInputs;
  static constexpr int kTo = kInputs;

  PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& d) {
    const auto end = [&](int i) {
      return Mix(kP * kP * kQ * kQ, d[i], Mix(-kP * kP - kQ * kQ, d[i + 2], d[i + 4]));
    };
    const Vec p_even = Mix(-kQ * kQ, d[2], d[4]);
    const Vec p_odd = Mix(-kQ * kQ, d[1], d[3]);
    const Vec q_even = Mix(-kP * kP, d[2], d[4]);
    const Vec q_odd = Mix(-kP * kP, d[1], d[3]);
    return {end(0),
            Mix(kP, p_odd, p_even),
            Mix(-kP, p_odd, p_even),
            Mix(kQ, q_odd, q_even),
            Mix(-kQ, q_odd, q_even),
            end(1)};
  }
};

// What interpolation divides each point's product by.
inline constexpr double kZeroScale = 1 / (kP * kP * kQ * kQ);
inline constexpr double kPScale = 1 / (2 * kP * kP * (kP * kP - kQ * kQ));
inline constexpr double kQScale = 1 / (2 * kQ * kQ * (kQ * kQ - kP * kP));

struct FilterTransform {
  static constexpr int kFrom = kTaps;
  static constexpr int kTo = kInputs;

  PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& g) {
    const Vec p_even = Times(kPScale, Mix(kP * kP, g[2], g[0]));
    const Vec q_even = Times(kQScale, Mix(kQ * kQ, g[2], g[0]));
    return {Times(kZeroScale, g[0]),          Mix(kPScale * kP, g[1], p_even),
            Mix(-kPScale * kP, g[1], p_even), Mix(kQScale * kQ, g[1], q_even),
            Mix(-kQScale * kQ, g[1], q_even), g[2]};
  }
};

struct OutputTransform {
  static constexpr int kFrom = kInputs;
  static constexpr int kTo = kOutputs;

  PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& m) {
    const Vec p_even = m[1] + m[2];
    const Vec p_odd = m[1] - m[2];
    const Vec q_even = m[3] + m[4];
    const Vec q_odd = m[3] - m[4];
    return {m[0] + p_even + q_even, Mix(kP, p_odd, Times(kQ, q_odd)),
            Mix(kP * kP, p_even, Times(kQ * kQ, q_even)),
            Mix(kP * kP * kP, p_odd, Mix(kQ * kQ * kQ, q_odd, m[5]))};
  }
};

/// The transpose of OutputTransform.
struct OutputGradTransform {
  static constexpr int kFrom = kOutputs;
  static constexpr int kTo = kInputs;

  PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& y) {
    const Vec p_even = Mix(kP * kP, y[2], y[0]);
    const Vec p_odd = Mix(kP * kP, y[3], y[1]);
    const Vec q_even = Mix(kQ * kQ, y[2], y[0]);
    const Vec q_odd = Mix(kQ * kQ, y[3], y[1]);
    return {y[0],
            Mix(kP, p_odd, p_even),
            Mix(-kP, p_odd, p_even),
            Mix(kQ, q_odd, q_even),
            Mix(-kQ, q_odd, q_even),
            y[3]};
  }
};

/// The transpose of FilterTransform.
struct FilterGradTransform {
  static constexpr int kFrom = kInputs;
  static constexpr int kTo = kTaps;

  PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& u) {
    const Vec p_even = Times(kPScale, u[1] + u[2]);
    const Vec q_even = Times(kQScale, u[3] + u[4]);
    return {Mix(kZeroScale, u[0], p_even + q_even),
            Mix(kPScale * kP, u[1] - u[2], Times(kQScale * kQ, u[3] - u[4])),
            Mix(kP * kP, p_even, Mix(kQ * kQ, q_even, u[5]))};
  }
};

struct Steps {
  std::int64_t row;
  std::int64_t column;
};

/// Applies `T` down the columns and along the rows of a square of vectors. `to` may be `from`.
template <class T>
PHI_INLINE void Transform(const float* from, Steps from_steps, float* to, Steps to_steps) {
  std::array<Line<T::kTo>, T::kFrom> columns;
#pragma GCC unroll 6
  for (int x = 0; x < T::kFrom; ++x) {
    Line<T::kFrom> column;
#pragma GCC unroll 6
    for (int y = 0; y < T::kFrom; ++y)
      column[y] = Load(from + y * from_steps.row + x * from_steps.column);
    columns[x] = T::Apply(column);
  }
#pragma GCC unroll 6
  for (int y = 0; y < T::kTo; ++y) {
    Line<T::kFrom> row;
#pragma GCC unroll 6
    for (int x = 0; x < T::kFrom; ++x) row[x] = columns[x][y];
    const Line<T::kTo> result = T::Apply(row);
#pragma GCC unroll 6
    for (int x = 0; x < T::kTo; ++x) Store(to + y * to_steps.row + x * to_steps.column, result[x]);
  }
}

/// Why Winograd is not allowed or would not pay, or null.
inline const char* Obstacle(const ConvProblem& problem, const ContextOptions& options) {
  const ConvShape& shape = problem.shape;
  if (options.strict) return "the context is strict";
  if (problem.dtype == DType::kFloat64) return "it computes in float32";
  if (shape.axes[1].taps != kTaps || shape.axes[2].taps != kTaps ||
      std::ranges::count(shape.axes, 1, &ConvAxis::stride) != kConvAxes)
    return "the filter is not 3 by 3 with stride 1";
  if (std::min(shape.group_in_channels(), shape.group_out_channels()) < 24)
    return "there are too few channels to pay for the transforms";
  std::int64_t squares = shape.batch * shape.axes[0].output;
  for (const ConvAxis& axis : {shape.axes[1], shape.axes[2]}) {
    if (axis.dilation > 8) return "the dilation is too large";
    squares *=
        CeilDiv(axis.output, kOutputs * axis.dilation) * std::min(axis.dilation, axis.output);
  }
  if (squares < 12 || squares * kPoints > shape.batch * shape.output_pixels() * kTaps * kTaps / 2)
    return "the image is too small";
  return nullptr;
}

}  // namespace phi::inline v1::cpu::winograd
