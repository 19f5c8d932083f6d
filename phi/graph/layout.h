// From a program's nodes to launches, whose operands have strides and memory. Internal.
#pragma once

#include "phi/graph/constants.h"
#include "phi/graph/executable.h"

namespace phi::inline v1::graph {

/// Fills in the launches, buffers and constants of a graph whose inputs and outputs are set.
void ChooseLayouts(const Program& program, Context& context, Evaluator& evaluator,
                   Executable& graph);

}  // namespace phi::inline v1::graph
