// The sums of a norm, in double precision: of each element of a, and of its product with that of b.
//
// b is taken less a shift. In the forward pass a is that same gap, and in a gradient it is as
// given.
#pragma once

#include "phi/kernels/common/norm/channel_norm.h"
#include "phi/kernels/cpu/vec/square.h"

namespace phi::inline v1::cpu {

template <bool kSquares, class T>
PHI_INLINE void AddTerms(T a, T b, T shift, T& values, T& products) {
  const T gap = b - shift;
  if constexpr (std::same_as<T, double>) {
    values += kSquares ? gap : a;
    products += (kSquares ? gap : a) * gap;
  } else {
    values = AddOnMultipliers(values, kSquares ? gap : a);
    products = MultiplyAdd(kSquares ? gap : a, gap, products);
  }
}

template <bool kSquares, class Real>
NormSums SumAlong(const Real* a, const Real* b, double shift, std::int64_t size) {
  constexpr int kWidth = kLanesOf<double>;
  constexpr int kChains = 4;
  DoubleVec values[kChains] = {};
  DoubleVec products[kChains] = {};
  const auto add = [&](int chain, std::int64_t i) __attribute__((always_inline)) {
    AddTerms<kSquares>(LoadWide(a + i), LoadWide(b + i), Broadcast(shift), values[chain],
                       products[chain]);
  };
  std::int64_t i = 0;
  for (; i + kChains * kWidth <= size; i += kChains * kWidth)
    Unroll<kChains>([&](int chain) { add(chain, i + chain * kWidth); });
  for (; i + kWidth <= size; i += kWidth) add(0, i);
  const auto total = [](const DoubleVec(&chains)[kChains]) {
    return CombineLanes((chains[0] + chains[1]) + (chains[2] + chains[3]), std::plus())[0];
  };
  NormSums sums = {total(values), total(products)};
  for (; i < size; ++i) AddTerms<kSquares, double>(a[i], b[i], shift, sums.values, sums.products);
  return sums;
}

/// For each column of a packed matrix: its shift and its sums.
struct ColumnSums {
  ColumnSums From(std::int64_t column) const {
    return {shifts + column, values + column, products + column};
  }
  PHI_INLINE void Add(std::int64_t column, DoubleVec more_values, DoubleVec more_products) const {
    Store(values + column, Load(values + column) + more_values);
    Store(products + column, Load(products + column) + more_products);
  }

  double* shifts;
  double* values;
  double* products;
};

/// Each row of a packed matrix adds to one of the `sums`. Adding up a vector's lanes would outlast
/// a short row, so a square of such vectors is transposed instead.
template <bool kSquares, class Real>
void AddAlongRows(const Real* a, const Real* b, std::int64_t rows, std::int64_t size,
                  const ColumnSums sums) {
  constexpr int kWidth = kLanesOf<double>;
  std::int64_t row = 0;
  for (; row + kWidth <= rows; row += kWidth, a += kWidth * size, b += kWidth * size) {
    Square<double> values = {};
    Square<double> products = {};
    std::int64_t i = 0;
    for (; i + kWidth <= size; i += kWidth) {
      Unroll<kWidth>([&](int k) __attribute__((always_inline)) {
        AddTerms<kSquares>(LoadWide(a + k * size + i), LoadWide(b + k * size + i),
                           Broadcast(sums.shifts[row + k]), values[k], products[k]);
      });
    }
    DoubleVec value = values.RowSums();
    DoubleVec product = products.RowSums();
    for (; i < size; ++i) {
      const auto column = [&](const Real* from) {
        return FromLanes<DoubleVec>([&](int k) { return from[k * size + i]; });
      };
      AddTerms<kSquares>(column(a), column(b), Load(sums.shifts + row), value, product);
    }
    sums.Add(row, value, product);
  }
  for (; row < rows; ++row, a += size, b += size) {
    const NormSums more = SumAlong<kSquares>(a, b, sums.shifts[row], size);
    sums.values[row] += more.values;
    sums.products[row] += more.products;
  }
}

/// A few columns at a time stay in registers, which walks the matrix out of order. So the same
/// place in the matrix that follows it is fetched ahead.
template <bool kSquares, class Real>
void AddDownColumns(const Real* a, const Real* b, std::int64_t rows, std::int64_t columns,
                    const ColumnSums& sums) {
  constexpr int kWidth = kLanesOf<double>;
  const std::int64_t size = rows * columns;
  std::int64_t column = 0;
  const auto add_groups = [&]<int kVectors>(std::integral_constant<int, kVectors>) {
    for (; column + kVectors * kWidth <= columns; column += kVectors * kWidth) {
      DoubleVec values[kVectors] = {};
      DoubleVec products[kVectors] = {};
      for (std::int64_t i = column; i < size; i += columns) {
        Unroll<kVectors>([&](int v) {
          const std::int64_t at = i + v * kWidth;
          if (v * kWidth * sizeof(Real) % kLineBytes == 0) {
            Prefetch(b + at + size);
            if (!kSquares) Prefetch(a + at + size);
          }
          AddTerms<kSquares>(LoadWide(a + at), LoadWide(b + at),
                             Load(sums.shifts + column + v * kWidth), values[v], products[v]);
        });
      }
      Unroll<kVectors>([&](int v) { sums.Add(column + v * kWidth, values[v], products[v]); });
    }
  };
  add_groups(std::integral_constant<int, 4>());
  add_groups(std::integral_constant<int, 1>());
  for (; column < columns; ++column) {
    for (std::int64_t i = column; i < size; i += columns)
      AddTerms<kSquares, double>(a[i], b[i], sums.shifts[column], sums.values[column],
                                 sums.products[column]);
  }
}

inline constexpr std::int64_t kMaxRowsTogether = 8;

/// Each step of a row's norm waits long for the one before, so short rows take each step together.
constexpr std::int64_t RowsTogether(std::int64_t columns) {
  return std::clamp<std::int64_t>(1024 / (columns + 1), 1, kMaxRowsTogether);
}

}  // namespace phi::inline v1::cpu
