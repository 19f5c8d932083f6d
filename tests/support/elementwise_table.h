// One row for each elementwise op: a plain reference, which every generic test is driven by.
#pragma once

#include <functional>

#include "tests/support/array.h"

namespace phi::testing {

/// An op's inputs at one position; those that it lacks are 0.
template <class T>
using Reference = std::function<T(T x, T y, T z)>;

struct ElementwiseRow {
  std::string op;
  Reference<Real> real;
  /// For bools and integers. Without it, `real` serves.
  std::function<__int128_t(__int128_t x, __int128_t y, int bits)> integer = nullptr;
  Reference<Value> complex = nullptr;
  /// The error allowed in a float32 or float64 result. At 0 it must be correctly rounded.
  double ulps = 0;
  double absolute_error = 0;
  /// Random floats are drawn from here.
  double low = -4;
  double high = 4;
  std::vector<Attribute> attributes = {};

  const OpDef& def() const { return GlobalRegistry().FindOp(op); }
  /// The dtypes that have a kernel.
  std::vector<DType> DTypes() const;
  /// `inputs` have one shape, and `dtype` is the one that the op computes in.
  Array Evaluate(const std::vector<Array>& inputs, DType dtype, DType result) const;
  Tolerance ToleranceFor(DType result) const;
};

const std::vector<ElementwiseRow>& ElementwiseTable();

}  // namespace phi::testing
