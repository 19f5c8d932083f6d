// The transforms of F(4, 3), at the points 0, ±p, ±q and infinity.
//
// With p = 5/8 and q = 3/2 its error is well under that of the usual ±1 and ±2.
//
// The transforms mix a square's 36 inputs, so each result has a rounding error in proportion to the
// largest of them, in its window or not, and a NaN reaches them all. So the last transform checks
// each result against the points that it came from, and those that fail are computed directly.
#pragma once

#include <limits>

#include "phi/kernels/common/conv/problem.h"
#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1::winograd {

inline constexpr int kTaps = 3;
inline constexpr int kOutputs = 4;
inline constexpr int kInputs = kOutputs + kTaps - 1;
inline constexpr int kPoints = kInputs * kInputs;
/// Fewer do not pay for the transforms.
inline constexpr int kMinChannels = 16;

inline constexpr double kP = 0.625;
inline constexpr double kQ = 1.5;

// What interpolation divides each point's product by.
inline constexpr double kZeroScale = 1 / (kP * kP * kQ * kQ);
inline constexpr double kPScale = 1 / (2 * kP * kP * (kP * kP - kQ * kQ));
inline constexpr double kQScale = 1 / (2 * kQ * kQ * (kQ * kQ - kP * kP));

/// `Math` has a float or a vector of them as its Value, a Broadcast and a MultiplyAdd.
template <class Math>
struct Transforms {
  using Value = typename Math::Value;
  template <int kSize>
  using Line = std::array<Value, kSize>;

  PHI_INLINE static Value Times(double factor, Value x) {
    return Math::Broadcast(static_cast<float>(factor)) * x;
  }
  /// factor * x + y.
  PHI_INLINE static Value Mix(double factor, Value x, Value y) {
    return Math::MultiplyAdd(Math::Broadcast(static_cast<float>(factor)), x, y);
  }

  struct Input {
    static constexpr int kFrom = kInputs;
    static constexpr int kTo = kInputs;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& d) {
      const auto end = [&](int i) {
        return Mix(kP * kP * kQ * kQ, d[i], Mix(-kP * kP - kQ * kQ, d[i + 2], d[i + 4]));
      };
      const Value p_even = Mix(-kQ * kQ, d[2], d[4]);
      const Value p_odd = Mix(-kQ * kQ, d[1], d[3]);
      const Value q_even = Mix(-kP * kP, d[2], d[4]);
      const Value q_odd = Mix(-kP * kP, d[1], d[3]);
      return {end(0),
              Mix(kP, p_odd, p_even),
              Mix(-kP, p_odd, p_even),
              Mix(kQ, q_odd, q_even),
              Mix(-kQ, q_odd, q_even),
              end(1)};
    }
  };

  struct Filter {
    static constexpr int kFrom = kTaps;
    static constexpr int kTo = kInputs;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& g) {
      const Value p_even = Times(kPScale, Mix(kP * kP, g[2], g[0]));
      const Value q_even = Times(kQScale, Mix(kQ * kQ, g[2], g[0]));
      return {Times(kZeroScale, g[0]),          Mix(kPScale * kP, g[1], p_even),
              Mix(-kPScale * kP, g[1], p_even), Mix(kQScale * kQ, g[1], q_even),
              Mix(-kQScale * kQ, g[1], q_even), g[2]};
    }
  };

  struct Output {
    static constexpr int kFrom = kInputs;
    static constexpr int kTo = kOutputs;
    /// The error is up to 3e-6 of the largest point, which in noise is about 7 times a result.
    static constexpr float kTrustedRange = 128;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& m) {
      const Value p_even = m[1] + m[2];
      const Value p_odd = m[1] - m[2];
      const Value q_even = m[3] + m[4];
      const Value q_odd = m[3] - m[4];
      return {m[0] + p_even + q_even, Mix(kP, p_odd, Times(kQ, q_odd)),
              Mix(kP * kP, p_even, Times(kQ * kQ, q_even)),
              Mix(kP * kP * kP, p_odd, Mix(kQ * kQ * kQ, q_odd, m[5]))};
    }
  };

  /// The transpose of Output.
  struct OutputGrad {
    static constexpr int kFrom = kOutputs;
    static constexpr int kTo = kInputs;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& y) {
      const Value p_even = Mix(kP * kP, y[2], y[0]);
      const Value p_odd = Mix(kP * kP, y[3], y[1]);
      const Value q_even = Mix(kQ * kQ, y[2], y[0]);
      const Value q_odd = Mix(kQ * kQ, y[3], y[1]);
      return {y[0],
              Mix(kP, p_odd, p_even),
              Mix(-kP, p_odd, p_even),
              Mix(kQ, q_odd, q_even),
              Mix(-kQ, q_odd, q_even),
              y[3]};
    }
  };

  /// The transpose of Filter.
  struct FilterGrad {
    static constexpr int kFrom = kInputs;
    static constexpr int kTo = kTaps;
    /// The error is up to 1.3e-6 of the largest point, which in noise is about 35 times a result.
    static constexpr float kTrustedRange = 512;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& u) {
      const Value p_even = Times(kPScale, u[1] + u[2]);
      const Value q_even = Times(kQScale, u[3] + u[4]);
      return {Mix(kZeroScale, u[0], p_even + q_even),
              Mix(kPScale * kP, u[1] - u[2], Times(kQScale * kQ, u[3] - u[4])),
              Mix(kP * kP, p_even, Mix(kQ * kQ, q_even, u[5]))};
    }
  };
};

/// With its sign bit cleared, a float's bits are in the order of its magnitude, and NaN comes last.
inline constexpr std::int32_t kMagnitudeBits = 0x7fffffff;

/// A position of a square is trusted if `T` gives at least this there in some channel, since any
/// one channel may be near zero by chance. It is NaN if a point is not finite, or `T` could
/// overflow.
template <class T>
PHI_INLINE float LeastTrusted(float largest_point) {
  return largest_point < 0x1p120F ? largest_point / T::kTrustedRange
                                  : std::numeric_limits<float>::quiet_NaN();
}

/// How many squares of results cover `size` positions that are `dilation` apart within a square.
std::int64_t SquaresAlong(std::int64_t size, std::int64_t dilation);

/// Why Winograd is not allowed or would not pay, or null. `channels` is the smaller side of a
/// point's matrix of weights.
const char* Obstacle(const ConvProblem& problem, const ContextOptions& options,
                     std::int64_t channels);

}  // namespace phi::inline v1::winograd
