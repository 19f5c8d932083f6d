// Gradients, measured from a forward op alone.
#pragma once

#include <functional>

#include "tests/support/array.h"

namespace phi::testing {

/// The derivative of a real `loss` by each element of `x`: by its real part, plus i times by its
/// imaginary part.
inline Array FiniteDifferences(Array& x, bool is_complex, const std::function<Real()>& loss) {
  constexpr Real kStep = 0x1p-22;
  Array gradient = FilledArray(x.shape, 0);
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    const Value center = x.values[i];
    for (const Value direction : {Value(1, 0), Value(0, 1)}) {
      if (direction.imag() != 0 && !is_complex) continue;
      x.values[i] = center + kStep * direction;
      const Real above = loss();
      x.values[i] = center - kStep * direction;
      gradient.values[i] += direction * ((above - loss()) / (2 * kStep));
    }
    x.values[i] = center;
  }
  return gradient;
}

inline Real Dot(const Array& a, const Array& b) {
  Real sum = 0;
  for (std::size_t i = 0; i < a.values.size(); ++i)
    sum += (std::conj(a.values[i]) * b.values[i]).real();
  return sum;
}

}  // namespace phi::testing
