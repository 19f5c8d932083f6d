// The dtypes that the fast kernels take, all of which they compute in float32.
#pragma once

#include "phi/kernels/common/numeric/element_type.h"

namespace phi::inline v1::gpu {

/// As WithFloatType, for a dtype that is not float64.
template <class Make>
auto WithNarrowFloatType(DType dtype, const Make& make) {
  if (dtype == DType::kFloat16) return make(Float16{});
  return dtype == DType::kBFloat16 ? make(BFloat16{}) : make(float{});
}

}  // namespace phi::inline v1::gpu
