// A matrix product, and a plain reference for it and its gradients.

#pragma once

#include "tests/support/array.h"

namespace phi::testing {

struct MatmulCase {
  Dims x_batch = {};
  Dims y_batch = {};
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t terms = 1;
  bool transpose_x = false;
  bool transpose_y = false;
  /// Then it has no batch, and one row or column.
  bool x_is_vector = false;
  bool y_is_vector = false;

  std::vector<Attribute> attributes() const;
  Dims batch() const;
  Dims x_shape() const;
  Dims y_shape() const;
  Dims out_shape() const;

  Array Forward(const Array& x, const Array& y) const;
  Array XGrad(const Array& y, const Array& out_grad) const;
  Array YGrad(const Array& x, const Array& out_grad) const;
};

/// Sizes lie below, at and above the kernels' tiles.
MatmulCase RandomMatmulCase(Random& random);

}  // namespace phi::testing
