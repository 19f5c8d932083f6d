// Joins a graph's small steps on parameters into a few launches. Internal.
#pragma once

#include "phi/graph/executable.h"

namespace phi::inline v1::graph {

void BatchSmallSteps(Executable& graph);

}  // namespace phi::inline v1::graph
