// The memory planner. Internal.
#pragma once

#include "phi/graph/precedence.h"

namespace phi::inline v1::graph {

/// Gives each buffer a place, such that no two that are in use at once overlap, and sizes the
/// workspace. That includes those of a step and of the ones that it has `passed`.
void LayOutArena(Executable& graph, List<RecentSteps> passed);

}  // namespace phi::inline v1::graph
