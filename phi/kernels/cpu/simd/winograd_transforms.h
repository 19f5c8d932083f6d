// Winograd's transforms on squares of vectors.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/simd/lanes.h"
#include "phi/kernels/funcs/winograd.h"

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

inline const char* Obstacle(const ConvProblem& problem, const ContextOptions& options) {
  return phi::winograd::Obstacle(
      problem, options,
      std::min(problem.shape.group_in_channels(), problem.shape.group_out_channels()));
}

}  // namespace phi::inline v1::cpu::winograd
