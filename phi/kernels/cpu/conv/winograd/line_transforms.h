// The transforms of F(4, 3), F(4, 4) and F(4, 5), on lines of vectors.
//
// Each further tap takes a further point: 1, and then -1. A point r multiplies the polynomials of
// the transform before it by x - r, so each transform is that one with a few more steps.
#pragma once

#include "phi/kernels/cpu/conv/winograd/transforms.h"

namespace phi::inline v1::cpu::winograd {

template <int kPieceTaps>
struct LineTransforms {
  using Shorter = LineTransforms<kPieceTaps - 1>;
  static constexpr int kSize = kOutputs + kPieceTaps - 1;

  struct Input {
    static constexpr int kFrom = kSize;
    static constexpr int kTo = kSize;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& d) {
      Line<kSize - 1> steps;
      Unroll<kSize - 1>(
          [&](auto i) { steps[i] = kNewPoint > 0 ? d[i + 1] - d[i] : d[i + 1] + d[i]; });
      return With(Shorter::Input::Apply(steps), Shorter::Input::Apply(WithoutLast(d))[kInfinity]);
    }
  };

  struct Output {
    static constexpr int kFrom = kSize;
    static constexpr int kTo = kOutputs;
    /// The error is up to 2e-6 of the largest point, which in noise is about 5 times a result.
    static constexpr float kTrustedRange = 128;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& m) {
      const Line<kTo> y = Shorter::Output::Apply(WithoutLast(m));
      const Vec odd = kNewPoint > 0 ? m.back() : -m.back();
      return {y[0] + m.back(), y[1] + odd, y[2] + m.back(), y[3] + odd};
    }
  };

  /// The transpose of Output.
  struct OutputGrad {
    static constexpr int kFrom = kOutputs;
    static constexpr int kTo = kSize;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& y) {
      const Vec odd = y[1] + y[3];
      return With(Shorter::OutputGrad::Apply(y), y[0] + y[2] + (kNewPoint > 0 ? odd : -odd));
    }
  };

  struct Filter {
    static constexpr int kFrom = kPieceTaps;
    static constexpr int kTo = kSize;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& g) {
      Line<kTo> u = {};
      ForEachFactor([&](int point, int tap, Vec factor) {
        u[point] = MultiplyAdd(factor, g[tap], u[point]);
      });
      return u;
    }
  };

  /// The transpose of Filter.
  struct FilterGrad {
    static constexpr int kFrom = kSize;
    static constexpr int kTo = kPieceTaps;
    /// The error is up to 5e-7 of the largest point, which in noise is about 7 times a result.
    static constexpr float kTrustedRange = 128;

    PHI_INLINE static Line<kTo> Apply(const Line<kFrom>& u) {
      Line<kTo> g = {};
      ForEachFactor(
          [&](int point, int tap, Vec factor) { g[tap] = MultiplyAdd(factor, u[point], g[tap]); });
      return g;
    }
  };

 private:
  static constexpr int kInfinity = kInputs - 1;
  static constexpr std::array<double, 8> kAt = {0, kP, -kP, kQ, -kQ, INFINITY, 1, -1};
  static constexpr double kNewPoint = kAt[kSize - 1];

  // The tap's power of the point, over what interpolation divides that point's product by.
  static constexpr double FactorOf(int point, int tap) {
    if (point == kInfinity) return tap == kPieceTaps - 1 ? 1 : 0;
    double factor = 1;
    for (int i = 0; i < tap; ++i) factor *= kAt[point];
    for (int other = 0; other < kSize; ++other) {
      if (other != point && other != kInfinity) factor /= kAt[point] - kAt[other];
    }
    return factor;
  }

  template <class Visit>
  PHI_INLINE static void ForEachFactor(const Visit& visit) {
    Unroll<kSize * kPieceTaps>([&](auto i) __attribute__((always_inline)) {
      constexpr auto kFactor = static_cast<float>(FactorOf(i / kPieceTaps, i % kPieceTaps));
      if (kFactor != 0) visit(i / kPieceTaps, i % kPieceTaps, Broadcast(kFactor));
    });
  }

  PHI_INLINE static Line<kSize - 1> WithoutLast(const Line<kSize>& line) {
    Line<kSize - 1> shorter;
    Unroll<kSize - 1>([&](auto i) { shorter[i] = line[i]; });
    return shorter;
  }
  PHI_INLINE static Line<kSize> With(const Line<kSize - 1>& line, Vec last) {
    Line<kSize> longer;
    Unroll<kSize - 1>([&](auto i) { longer[i] = line[i]; });
    longer.back() = last;
    return longer;
  }
};

template <>
struct LineTransforms<kTaps> : Transforms<VecMath> {};

/// Transform, for one line of vectors.
template <class T>
PHI_INLINE IntVec TransformLine(const float* from, std::int64_t from_step, float* to,
                                std::int64_t to_step) {
  Line<T::kFrom> line;
  IntVec largest = {};
#pragma GCC unroll 8
  for (int i = 0; i < T::kFrom; ++i) {
    line[i] = Load(from + i * from_step);
    largest = Larger(largest, MagnitudeBits(line[i]));
  }
  const Line<T::kTo> result = T::Apply(line);
#pragma GCC unroll 8
  for (int i = 0; i < T::kTo; ++i) Store(to + i * to_step, result[i]);
  return largest;
}

/// Of one strip and one vector of channels.
inline constexpr double kLineCycles = 14;

}  // namespace phi::inline v1::cpu::winograd
