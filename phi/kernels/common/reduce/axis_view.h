// The ops that reduce along one axis of a packed tensor, as their kernels see them.
#pragma once

#include "phi/kernels/common/candidate.h"

namespace phi::inline v1 {

/// A packed tensor as [outer, size, inner].
struct AxisView {
  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;

  std::int64_t elements() const { return outer * size * inner; }
};

/// Around the axis that is kept. The whole tensor is [1, 1, elements].
AxisView AbsMaxView(const Problem& problem);

/// Of a shape that has at least one dim.
AxisView LastAxisView(const Dims& shape);

}  // namespace phi::inline v1
