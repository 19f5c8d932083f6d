// A compiled graph as text and as a picture. Internal.
#pragma once

#include "phi/graph/executable.h"

namespace phi::inline v1::graph {

/// `seconds` is empty, or has an entry for each step.
std::string Describe(const Executable& graph, List<double> seconds);
std::string ToDot(const Executable& graph, List<double> seconds);

}  // namespace phi::inline v1::graph
