// A factor and a shift for each channel, as a norm with fixed statistics has. Internal.
#pragma once

#include "phi/graph/program.h"

namespace phi::inline v1::graph {

/// result = x * factor + shift. Each has an element for each channel, or is absent.
struct Affine {
  ValueId factor = kNoValue;
  ValueId shift = kNoValue;
};

inline bool IsBatchNorm(const Node& node) {
  return node.op == "batch_norm" || node.op == "fused_batch_norm_act";
}

/// Whether the node is a batch norm along `dim` that uses its running statistics, and no more.
bool IsFixedNorm(const Program& program, const Node& node, int dim);
/// Of such a norm, in the dtype that it computes in.
Affine AffineOf(Program& program, const Node& norm);

}  // namespace phi::inline v1::graph
