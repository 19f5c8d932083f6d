// Choosing kernels by timing them. Internal.
#pragma once

#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {

/// Gives each step its fastest kernel. It works on scratch tensors, never on the caller's.
void Tune(PlanState& plan, Context& context);

}  // namespace phi::inline v1
