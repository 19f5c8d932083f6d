// Which steps of a GPU's graph must wait for which. Internal.
#pragma once

#include "phi/graph/executable.h"

namespace phi::inline v1::graph {

/// A set of steps, in which bit k is the one that comes k before some other.
using RecentSteps = std::uint64_t;

/// Sets `graph.waits`, and returns for each step the earlier ones that it passes, and so may run
/// beside. Buffers count as distinct, so the arena must keep those steps' apart.
std::vector<RecentSteps> FindPrecedence(Executable& graph);

}  // namespace phi::inline v1::graph
