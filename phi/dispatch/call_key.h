// The key under which a one-shot call's plan is cached. Internal.
#pragma once

#include "phi/api/call.h"
#include "phi/core/plan_cache.h"

namespace phi::inline v1 {

/// Everything that a plan depends on, apart from its context. It lies in the cache's key buffer.
PlanCache::Key MakeCallKey(PlanCache& cache, std::string_view op, List<Input> inputs,
                           List<Attribute> attributes, List<Tensor*> outputs);

}  // namespace phi::inline v1
