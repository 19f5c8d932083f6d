// Each pooling and resampling op as a backend's fold, its routing of gradients, or one after the
// other.
#pragma once

#include "phi/kernels/common/window/separable.h"

namespace phi::inline v1 {

/// A kernel for up to all of a problem's planes. Its workspace starts with the tables of the taps.
class PlanesKernel {
 public:
  virtual ~PlanesKernel() = default;

  virtual std::int64_t workspace_bytes() const = 0;
  /// Writes the tables, which later calls to Run read.
  virtual void Prepare(Context& context, void* workspace) const = 0;
  /// A fold that locates writes `mask`, and its `result` may be null. A routing reads `mask`.
  virtual void Run(Context& context, void* workspace, std::int64_t planes, const void* source,
                   void* result, std::int32_t* mask) const = 0;
};

struct SeparableBackend {
  /// The weighted sums or the maxima, and if it `locates`, the places of those.
  std::function<std::unique_ptr<const PlanesKernel>(const Separable& problem, bool locates)> fold;
  /// The gradient of maxima, of a transposed problem.
  std::function<std::unique_ptr<const PlanesKernel>(const Separable& problem)> route;
  /// How much of a mask is found at a time, for a gradient that was given none.
  std::int64_t mask_bytes;
  std::string variant = {};
};

std::shared_ptr<const Kernel> MakeSeparableKernel(const Problem& problem,
                                                  const SeparableBackend& backend);

}  // namespace phi::inline v1
