// Winograd's transforms on squares of vectors.
#pragma once

#include <atomic>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/conv/winograd.h"
#include "phi/kernels/cpu/conv/tiled_conv.h"
#include "phi/kernels/cpu/gemm/chunks.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu::winograd {

using namespace phi::winograd;

struct VecMath {
  using Value = Vec;
  PHI_INLINE static Vec Broadcast(float x) { return cpu::Broadcast(x); }
  PHI_INLINE static Vec MultiplyAdd(Vec a, Vec b, Vec c) { return cpu::MultiplyAdd(a, b, c); }
};

template <int kSize>
using Line = std::array<Vec, kSize>;
using InputTransform = Transforms<VecMath>::Input;
using FilterTransform = Transforms<VecMath>::Filter;
using OutputTransform = Transforms<VecMath>::Output;
using OutputGradTransform = Transforms<VecMath>::OutputGrad;
using FilterGradTransform = Transforms<VecMath>::FilterGrad;

struct Steps {
  std::int64_t row;
  std::int64_t column;
};

PHI_INLINE IntVec MagnitudeBits(Vec x) { return std::bit_cast<IntVec>(x) & kMagnitudeBits; }
PHI_INLINE IntVec Larger(IntVec a, IntVec b) { return a > b ? a : b; }

/// Applies `T` down the columns and along the rows of a square of vectors. `to` may be `from`.
/// Returns the MagnitudeBits of each lane's largest input.
template <class T>
PHI_INLINE IntVec Transform(const float* from, Steps from_steps, float* to, Steps to_steps) {
  std::array<Line<T::kTo>, T::kFrom> columns;
  IntVec largest = {};
#pragma GCC unroll 6
  for (int x = 0; x < T::kFrom; ++x) {
    Line<T::kFrom> column;
#pragma GCC unroll 6
    for (int y = 0; y < T::kFrom; ++y) {
      column[y] = Load(from + y * from_steps.row + x * from_steps.column);
      largest = Larger(largest, MagnitudeBits(column[y]));
    }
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
  return largest;
}

/// Judges the results of an inverse transform `T`, over vectors of channels that share a square,
/// or a strip if it has one row.
template <class T, int kRows = T::kTo>
class Jury {
 public:
  /// `largest` is the largest of what Transform returned for the vectors. Position (y, x) is bit
  /// y * T::kTo + x.
  PHI_INLINE explicit Jury(IntVec largest, unsigned positions = (1U << kRows * T::kTo) - 1)
      : least_(Broadcast(LeastTrusted<T>(std::bit_cast<float>(
            CombineLanes(largest, [](IntVec a, IntVec b) { return Larger(a, b); })[0])))),
        doubted_(positions) {}

  /// Clears the positions that some lane of these results vouches for.
  PHI_INLINE void Hear(const float* results, Steps steps) {
    IntVec trusted = {};
#pragma GCC unroll 16
    for (int i = 0; i < kRows * T::kTo; ++i) {
      const Vec result = Load(results + i / T::kTo * steps.row + i % T::kTo * steps.column);
      trusted |= (std::bit_cast<Vec>(MagnitudeBits(result)) >= least_) & (1 << i);
    }
    doubted_ &= ~CombineLanes(trusted, std::bit_or())[0];
  }

  unsigned doubted() const { return doubted_; }

 private:
  Vec least_;
  unsigned doubted_;
};

/// A point's sum, in chunks that are short enough for kTrustedRange to hold.
inline std::vector<Chunk> ChunksOfPoint(const Chunk& sum) { return ChunksOf(sum, 256, kLanes); }

/// Any task may call it.
inline void RaiseAlarm(const ConvArgs& args) {
  std::atomic_ref(*args.alarm).store(1, std::memory_order_relaxed);
}

inline const char* Obstacle(const ConvProblem& problem, const ContextOptions& options) {
  if (!SuitsDensePatch(problem.shape)) return "a window spans too many pixels";
  return phi::winograd::Obstacle(
      problem, options,
      std::min(problem.shape.group_in_channels(), problem.shape.group_out_channels()));
}

}  // namespace phi::inline v1::cpu::winograd
