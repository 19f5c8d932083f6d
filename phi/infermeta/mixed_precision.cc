#include "phi/infermeta/mixed_precision.h"

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

PrecisionClass ListOf(const OpDef& op, const MixedPrecision& policy) {
  for (const std::string* name : {&op.name, &op.forward_op}) {
    if (const auto edit = policy.lists.find(*name); edit != policy.lists.end()) return edit->second;
  }
  const bool relaxed =
      op.precision == PrecisionClass::kFloat32 && policy.level == PrecisionLevel::kO2;
  return relaxed ? PrecisionClass::kUnlisted : op.precision;
}

}  // namespace

std::vector<TensorMeta> ApplyMixedPrecision(const OpDef& op, List<TensorMeta> inputs,
                                            const MixedPrecision& policy) {
  if (inputs.size() > op.inputs.size())
    Reject("expected at most ", op.inputs.size(), " inputs, got ", inputs.size());
  std::vector<TensorMeta> result(inputs.begin(), inputs.end());
  const PrecisionClass list = ListOf(op, policy);
  if (policy.level == PrecisionLevel::kOff || list == PrecisionClass::kExempt) return result;

  std::vector<TensorMeta*> eligible;
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (op.inputs[i].role == InputRole::kData && result[i].is_tensor() &&
        ComputeDType(result[i].dtype) == DType::kFloat32) {
      eligible.push_back(&result[i]);
    }
  }
  const bool promotes = list == PrecisionClass::kUnlisted &&
                        (policy.level == PrecisionLevel::kO1 || policy.use_promote);
  const bool wide =
      list == PrecisionClass::kFloat32 ||
      (promotes && std::ranges::count(eligible, DType::kFloat32, &TensorMeta::dtype) > 0);
  for (TensorMeta* input : eligible) input->dtype = wide ? DType::kFloat32 : policy.dtype;
  return result;
}

}  // namespace phi::inline v1
