#pragma once

#include <cstdint>
#include <vector>

#include "phi/phi.h"

namespace phi::tools {

/// Tensors for one run of a plan. Floats are between -1 and 1, and each host scalar is 1.
class Operands {
 public:
  /// The last input starts `offset` elements past an aligned address.
  Operands(Context& context, const Plan& plan, std::int64_t offset = 0);

  /// They refer to this object's tensors.
  std::vector<Input> Inputs(const Plan& plan) const;
  std::vector<Tensor*> Outputs();

  void Run(Context& context, const Plan& plan) { plan.Run(context, Inputs(plan), Outputs()); }

  /// Undefined for scalars, and for those that are left out.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

}  // namespace phi::tools
