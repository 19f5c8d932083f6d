#pragma once

#include <vector>

#include "phi/phi.h"

namespace phi::testing {

/// The samples of every op of the registry. Each op's first comes in one or two dtypes.
std::vector<Signature> SampleProblems(Device device);

/// They refer to `attributes`.
std::vector<Attribute> AsArguments(const AttributeMap& attributes);

}  // namespace phi::testing
