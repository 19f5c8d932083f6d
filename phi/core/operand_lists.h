// Gives each tensor of a list its own entry in an op's definition. Internal.
#pragma once

#include "phi/core/op.h"

namespace phi::inline v1 {

bool HasLists(const OpDef& op);

/// For a call with so many inputs in all. The outputs' references follow the inputs.
void ExpandInputList(OpDef& op, std::size_t input_count);
void ExpandOutputList(OpDef& op, std::size_t output_count);

}  // namespace phi::inline v1
