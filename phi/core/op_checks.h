// What an op's definition, and a value of one of its attributes, must meet. Internal.
#pragma once

#include "phi/core/op.h"

namespace phi::inline v1 {

/// `value` as the attribute's type has it: 1 stands for true, or for a list of one.
AttributeValue CheckedAttribute(const AttributeDef& def, const AttributeValue& value);

/// `op` with its defaults checked in that way.
OpDef CheckedDefinition(OpDef op);

}  // namespace phi::inline v1
