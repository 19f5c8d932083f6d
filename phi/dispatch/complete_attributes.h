// Internal.
#pragma once

#include "phi/core/op.h"

namespace phi::inline v1 {

/// Checks `given` against the op's definition, and adds the defaults.
AttributeMap CompleteAttributes(const OpDef& op, const AttributeMap& given);

}  // namespace phi::inline v1
