// Products of stacks whose batch dims a framework has flattened. Internal.
#pragma once

#include "phi/graph/program.h"

namespace phi::inline v1::graph {

/// The product again, on factors that have their batch dims back, or else kNoValue. Flattening
/// takes a copy where those dims are not evenly spaced, as attention's heads are not.
ValueId UnflattenProduct(Program& program, const Node& product, Device device);

}  // namespace phi::inline v1::graph
