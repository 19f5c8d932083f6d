// Registering a kernel that takes every problem of its ops.
#pragma once

#include "phi/core/registry.h"

namespace phi::inline v1 {

using KernelFactory = std::shared_ptr<const Kernel> (*)(const Problem& problem, Context& context);

inline void AddCandidates(Registry& registry, Backend backend, const char* name,
                          List<std::string_view> ops, List<DType> dtypes, KernelFactory make,
                          const std::vector<std::string>& narrow_inputs = {}) {
  const auto prepare = [make](const Problem& problem, Context& context) {
    return Offer::Accept(make(problem, context));
  };
  for (const std::string_view op : ops) {
    for (const DType dtype : dtypes)
      registry.AddCandidate({std::string(op), backend, dtype},
                            {name, prepare, 0, /*last_resort=*/true, narrow_inputs});
  }
}

}  // namespace phi::inline v1
