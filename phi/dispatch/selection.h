// Choosing a step's kernel among the registry's candidates. Internal.
#pragma once

#include <vector>

#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {

/// The tuning table's kernel, or else the best offer of the highest priority that has one.
/// NotFoundError gives each one's reason.
Choice Select(const Step& step, Context& context);

/// Every kernel that could serve, for the tuner.
std::vector<Choice> AllChoices(Step step, Context& context);

std::vector<Verdict> Weigh(Step step, Context& context);

}  // namespace phi::inline v1
