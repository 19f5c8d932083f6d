#include "phi/infermeta/promotion.h"

#include <optional>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// DType lists its values so that the later of two can hold both, but for three pairs.
DType LookUp(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  if (low == DType::kFloat64 && high == DType::kComplex64) return DType::kComplex128;
  return high;
}

// A 0-D tensor or a scalar does not widen a tensor of its own kind.
DType WithWeak(DType strong, DType weak) {
  return KindOf(strong) == KindOf(weak) ? strong : LookUp(strong, weak);
}

DType StandIn(DType scalar) {
  constexpr std::array kByKind = {DType::kBool, DType::kInt64, DType::kFloat32, DType::kComplex64};
  return kByKind[static_cast<int>(KindOf(scalar))];
}

}  // namespace

DType PromoteTypes(DType a, DType b, PromotionPolicy policy) {
  const auto [low, high] = std::minmax({KindOf(a), KindOf(b)});
  if (policy == PromotionPolicy::kPaddle && a != b && low != DTypeKind::kFloat &&
      high != DTypeKind::kComplex) {
    Reject("the paddle promotion policy does not mix ", a, " with ", b,
           "; cast one of them, or use the full policy, which gives ", LookUp(a, b));
  }
  return LookUp(a, b);
}

DType ResultType(List<TensorMeta> operands, Promotion rule, PromotionPolicy policy) {
  const auto is_zero_dim = [](const TensorMeta& meta) {
    return meta.is_tensor() && meta.rank() == 0;
  };
  if (rule == Promotion::kTableAdmittingZeroDim && std::ranges::any_of(operands, is_zero_dim))
    policy = PromotionPolicy::kFull;
  std::optional<DType> tensors;
  std::optional<DType> zero_dims;
  std::optional<DType> scalars;
  for (const TensorMeta& operand : operands) {
    const DType dtype = operand.dtype;
    if (operand.is_absent()) continue;
    if (operand.is_scalar()) {
      scalars = LookUp(scalars.value_or(DType::kBool), StandIn(dtype));
    } else if (rule == Promotion::kTableAndZeroDim && operand.rank() == 0) {
      zero_dims = LookUp(zero_dims.value_or(dtype), dtype);
    } else if (rule == Promotion::kNone && tensors.value_or(dtype) != dtype) {
      Reject("the inputs must have one dtype, got ", *tensors, " and ", dtype);
    } else {
      tensors = PromoteTypes(tensors.value_or(dtype), dtype, policy);
    }
  }
  std::optional<DType> result = tensors;
  for (const std::optional<DType>& weak : {zero_dims, scalars}) {
    if (weak) result = WithWeak(result.value_or(*weak), *weak);
  }
  if (!result) Reject("there is no operand to take a dtype from");
  return *result;
}

}  // namespace phi::inline v1
