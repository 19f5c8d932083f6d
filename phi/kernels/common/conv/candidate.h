// Offers a kernel for the three passes to every convolution op.
#pragma once

#include "phi/core/registry.h"
#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1 {

struct ConvCandidate {
  const char* name;
  ConvOffer (*prepare)(const ConvProblem& problem, Context& context);
  int priority;
  /// Only such a candidate is asked about a problem that is empty.
  bool last_resort = false;
};

/// Under the key of every convolution op, for the four float dtypes.
void AddConvCandidates(Registry& registry, Backend backend, List<ConvCandidate> candidates);

}  // namespace phi::inline v1
