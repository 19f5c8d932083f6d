// The memory planner. Internal.
#pragma once

#include "phi/graph/executable.h"

namespace phi::inline v1::graph {

/// Gives each buffer a place, such that no two that are in use at once overlap, and sizes the
/// workspace.
void LayOutArena(Executable& graph);

}  // namespace phi::inline v1::graph
