// Choosing kernels by timing them. Internal.
#pragma once

#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {

/// Gives each step its fastest kernel. It works on scratch tensors, never on the caller's.
void Tune(PlanState& plan, Context& context);

/// A new plan, which is tuned if the context's options ask for that.
std::shared_ptr<const PlanState> PlanForCall(Context& context, const Signature& signature,
                                             InPlace in_place);

}  // namespace phi::inline v1
