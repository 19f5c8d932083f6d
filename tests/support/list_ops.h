// Ops that take lists of operands and long attributes, on float32 vectors on the CPU.
#pragma once

#include "phi/phi.h"

namespace phi::testing {

/// join(x[], weights): the vectors one after another, each times its weight.
/// join_grad(x[], out_grad, weights) gives x_grad[].
/// cut(x, sections) gives out[], the pieces of those sizes.
/// take(x, index): the elements at those int64 places.
void AddListOps(Registry& registry);

}  // namespace phi::testing
