#include "phi/dispatch/resolve.h"

#include "phi/api/global_registry.h"
#include "phi/core/operand_lists.h"
#include "phi/core/overlap.h"
#include "phi/core/text.h"
#include "phi/dispatch/complete_attributes.h"
#include "phi/infermeta/mixed_precision.h"
#include "phi/infermeta/promotion.h"

namespace phi::inline v1 {
namespace {

template <class Def>
std::string NamesOf(const std::vector<Def>& defs) {
  std::vector<std::string> names(defs.size());
  std::ranges::transform(defs, names.begin(), &Def::name);
  return Join(names);
}

std::vector<TensorMeta> CheckedInputs(const OpDef& op, std::vector<TensorMeta> inputs) {
  if (inputs.size() > op.inputs.size())
    Reject("got ", inputs.size(), " inputs, but the op takes: ", NamesOf(op.inputs));
  inputs.resize(op.inputs.size(), TensorMeta::Absent());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const InputDef& def = op.inputs[i];
    if (inputs[i].is_absent() && !def.optional)
      Reject("input '", def.name, "' is missing; the op takes: ", NamesOf(op.inputs));
    if (inputs[i].is_scalar() && (!op.elementwise || def.role == InputRole::kFixed))
      Reject("input '", def.name, "' must be a tensor, got a scalar");
    if (def.role == InputRole::kScale && inputs[i].is_tensor() &&
        KindOf(inputs[i].dtype) != DTypeKind::kFloat)
      Reject("input '", def.name, "' must hold floats, got ", inputs[i].dtype);
    inputs[i] = Validated(inputs[i]);
  }
  return inputs;
}

Device CommonDevice(const OpDef& op, const std::vector<TensorMeta>& inputs) {
  const auto first = std::ranges::find_if(inputs, &TensorMeta::is_tensor);
  if (first == inputs.end()) Reject("at least one input must be a tensor");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_tensor() && inputs[i].device != first->device) {
      Reject("input '", op.inputs[i].name, "' is on ", inputs[i].device, ", but '",
             op.inputs[first - inputs.begin()].name, "' is on ", first->device);
    }
  }
  return first->device;
}

DType OpDType(const OpDef& op, const std::vector<TensorMeta>& inputs, PromotionPolicy policy) {
  std::vector<TensorMeta> data;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (op.inputs[i].role == InputRole::kData) data.push_back(inputs[i]);
  }
  if (data.empty() && op.integers_as) return *op.integers_as;
  const DType dtype = ResultType(data, op.promotion, policy);
  return KindOf(dtype) <= DTypeKind::kInteger ? op.integers_as.value_or(dtype) : dtype;
}

DType PromotedDType(InputRole role, DType own, DType op) {
  if (role == InputRole::kScale) return op == DType::kFloat64 ? op : DType::kFloat32;
  return role == InputRole::kFixed ? own : op;
}

TensorMeta CheckedOutput(const std::string& name, const TensorMeta& request,
                         const TensorMeta& inferred) {
  if (request.is_absent()) return request;
  if (inferred.is_absent()) Reject("output '", name, "' does not exist for these inputs");
  if (!request.is_tensor() || request.shape != inferred.shape || request.dtype != inferred.dtype) {
    Reject("output '", name, "' must be ", inferred.dtype, inferred.shape, ", got ", request.dtype,
           request.shape);
  }
  if (request.device != inferred.device)
    Reject("output '", name, "' is on ", request.device, ", but the inputs are on ",
           inferred.device);
  TensorMeta output = Validated(request);
  if (IsKnown(output.shape) && OverlapsItself(output))
    Reject("output '", name, "' overlaps itself: ", output);
  return output;
}

}  // namespace

ResolvedCall Resolve(const Signature& signature, const ContextOptions& options) {
  const Registry& registry = GlobalRegistry();
  if (signature.inputs.size() > kMaxOperands)
    Reject("a call takes at most ", kMaxOperands, " inputs, got ", signature.inputs.size());
  const OpDef& registered = registry.FindOp(signature.op);
  const auto expanded = HasLists(registered) ? std::make_shared<OpDef>(registered) : nullptr;
  if (expanded) ExpandInputList(*expanded, signature.inputs.size());
  const OpDef& op = expanded ? *expanded : registered;
  ResolvedCall call;
  call.expanded_op = expanded;
  call.op = &op;
  call.attributes = CompleteAttributes(op, signature.attributes);
  call.inputs = CheckedInputs(op, signature.inputs);
  call.device = CommonDevice(op, call.inputs);

  MixedPrecision precision = options.mixed_precision;
  for (const auto& [name, list] : options.mixed_precision.lists)
    precision.lists[registry.FindOp(name).name] = list;
  std::vector<TensorMeta> promoted = ApplyMixedPrecision(op, call.inputs, precision);
  call.dtype = OpDType(op, promoted, options.promotion);
  for (std::size_t i = 0; i < promoted.size(); ++i) {
    call.mixed_dtypes.push_back(promoted[i].dtype);
    promoted[i].dtype = PromotedDType(op.inputs[i].role, promoted[i].dtype, call.dtype);
    call.promoted_dtypes.push_back(promoted[i].dtype);
  }

  call.outputs = op.infer_meta(promoted, call.attributes);
  if (call.outputs.size() > kMaxOperands)
    Reject("a call gives at most ", kMaxOperands, " outputs, and this has ", call.outputs.size());
  if (expanded) ExpandOutputList(*expanded, call.outputs.size());
  if (call.outputs.size() != op.outputs.size())
    Reject("its infer_meta gave ", call.outputs.size(), " outputs, not ", op.outputs.size());
  if (signature.outputs.size() > op.outputs.size())
    Reject("got ", signature.outputs.size(), " outputs, but the op has: ", NamesOf(op.outputs));
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    TensorMeta& output = call.outputs[i];
    output.device = call.device;
    if (const auto input = op.outputs[i].gradient_of) output.dtype = call.inputs[*input].dtype;
    output = call.inferred_outputs.emplace_back(Validated(output));
    if (i >= signature.outputs.size()) continue;
    if (const auto& request = signature.outputs[i])
      output = CheckedOutput(op.outputs[i].name, *request, output);
  }
  return call;
}

}  // namespace phi::inline v1
