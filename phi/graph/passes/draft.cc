#include "phi/graph/passes/draft.h"

#include "phi/api/global_registry.h"
#include "phi/infermeta/conv_ops.h"

namespace phi::inline v1::graph {

std::optional<ConvKind> ConvKindOf(const Node& node) {
  const auto found = std::ranges::find(ConvOps(), node.op, &ConvOp::name);
  if (found == ConvOps().end() ||
      (found->role != ConvRole::kPlain && found->role != ConvRole::kFused))
    return std::nullopt;
  return found->kind;
}

std::string FusedConvOp(ConvKind kind) {
  return StrCat("fused_conv", kind.spatial_rank, kind.transposed ? "d_transpose" : "d", "_add_act");
}

Draft::Draft(const Node& node) : op(node.op), attributes(node.attributes) {
  const std::vector<InputDef> defs = InputsOf(GlobalRegistry().FindOp(op), node.inputs.size());
  for (std::size_t i = 0; i < defs.size(); ++i) inputs.emplace(defs[i].name, node.inputs[i]);
  if (const std::optional<ConvKind> kind = ConvKindOf(node)) op = FusedConvOp(*kind);
  // The fused batch norms have another name for it.
  const auto other = attributes.find("act_type");
  const AttributeValue activation = other != attributes.end() ? other->second : "identity";
  attributes.emplace("activation", activation);
  attributes["act_type"] = attributes.at("activation");
}

ValueId Draft::input(std::string_view name) const {
  const auto found = inputs.find(name);
  return found != inputs.end() ? found->second : kNoValue;
}

bool Draft::has_residual() const {
  return input("residual_data") != kNoValue || input("z") != kNoValue ||
         (op == "matmul" && input("residual") != kNoValue);
}

bool Draft::has_activation() const {
  return ParseActivation(attributes.at("activation").name()) != Activation::kIdentity;
}

void Draft::set_activation(Activation activation, double slope) {
  attributes["activation"] = attributes["act_type"] = ToString(activation);
  attributes["fuse_alpha"] = slope;
}

ValueId Draft::Emit(Program& program) const {
  const OpDef& def = GlobalRegistry().FindOp(op);
  std::vector<ValueId> ordered;
  ordered.reserve(def.inputs.size());
  for (const InputDef& each : def.inputs) ordered.push_back(input(each.name));
  AttributeMap known = attributes;
  std::erase_if(known, [&](const auto& entry) {
    return std::ranges::count(def.attributes, entry.first, &AttributeDef::name) == 0;
  });
  return program.Add(op, std::move(ordered), std::move(known));
}

}  // namespace phi::inline v1::graph
