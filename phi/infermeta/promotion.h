#pragma once

#include "phi/core/list.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

/// The dtype of an op on tensors of dtypes `a` and `b`. Throws if `policy` refuses the pair.
PHI_API DType PromoteTypes(DType a, DType b, PromotionPolicy policy = PromotionPolicy::kPaddle);

/// The dtype of an op on `operands`, with the rules for 0-D tensors and host scalars.
PHI_API DType ResultType(List<TensorMeta> operands, Promotion rule = Promotion::kTableAndZeroDim,
                         PromotionPolicy policy = PromotionPolicy::kPaddle);

}  // namespace phi::inline v1
