#pragma once

#include <vector>

#include "phi/phi.h"

namespace phi::testing {

/// A small, valid call with no attributes for every op of the registry, in one or two dtypes.
std::vector<Signature> SampleProblems(Device device);

/// They refer to `attributes`.
std::vector<Attribute> AsArguments(const AttributeMap& attributes);

}  // namespace phi::testing
