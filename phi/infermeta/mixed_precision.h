#pragma once

#include <vector>

#include "phi/core/list.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

/// `inputs` as `op` sees them after mixed precision, which comes before promotion. It casts only
/// float32, float16 and bfloat16 tensors.
PHI_API std::vector<TensorMeta> ApplyMixedPrecision(const OpDef& op, List<TensorMeta> inputs,
                                                    const MixedPrecision& policy);

}  // namespace phi::inline v1
