#pragma once

#include <cstdint>

#include "phi/core/context.h"

namespace phi::inline v1 {

/// A read-only copy of a filter or a matrix, which also keeps the layouts that kernels pack it in.
///
/// Pass it wherever the tensor would go. The first call on each shape packs it, and shapes whose
/// kernels want the same layout share one. It may outlive the original and the context, and be used
/// from any thread.
class PHI_API PackedWeights : public Tensor {
 public:
  PackedWeights(Context& context, const Tensor& weights);

  /// All the memory that it holds.
  std::int64_t bytes() const;
};

}  // namespace phi::inline v1
