// Offers a kernel for a Contraction to every op that is one.
#pragma once

#include "phi/core/registry.h"
#include "phi/kernels/common/matmul/contraction.h"

namespace phi::inline v1 {

struct ContractionCandidate {
  const char* name;
  Offer (*prepare)(const Contraction& problem, Context& context);
  int priority;
  /// Only such a candidate is asked about sums over nothing.
  bool last_resort = false;
};

/// Under the keys of matmul and its gradient, for the four float dtypes.
void AddFloatContractions(Registry& registry, Backend backend,
                          List<ContractionCandidate> candidates);
/// Under the int8 keys of the products and of the 2-D convolutions.
void AddInt8Contractions(Registry& registry, Backend backend,
                         List<ContractionCandidate> candidates);

}  // namespace phi::inline v1
