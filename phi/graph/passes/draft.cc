#include "phi/graph/passes/draft.h"

#include "phi/api/global_registry.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/channel_norm.h"
#include "phi/infermeta/conv_ops.h"

namespace phi::inline v1::graph {

std::optional<ConvKind> ConvKindOf(const Node& node) {
  const auto found = std::ranges::find(ConvOps(), node.op, &ConvOp::name);
  if (found == ConvOps().end() ||
      (found->role != ConvRole::kPlain && found->role != ConvRole::kFused))
    return std::nullopt;
  return found->kind;
}

std::optional<ConvGeometry> UntransposedConvOf(const Program& program, const Node& node) {
  const std::optional<ConvKind> kind = ConvKindOf(node);
  if (!kind || kind->transposed) return std::nullopt;
  return InferConv(*kind, program[node.inputs[0]].meta, program[node.inputs[1]].meta,
                   node.attributes);
}

std::string FusedConvOp(ConvKind kind) {
  return StrCat("fused_conv", kind.spatial_rank, kind.transposed ? "d_transpose" : "d", "_add_act");
}

bool IsPlainElementwise(const Node& node) {
  return !IsView(node) && GlobalRegistry().FindOp(node.op).elementwise && node.op != "prelu" &&
         node.outputs.size() == 1 && BroadcastAxis(node.attributes) == -1;
}

std::optional<ActivationCall> ActivationOf(const Node& node, std::string_view suffix) {
  using enum Activation;
  for (const Activation kind :
       {kRelu, kRelu6, kLeakyRelu, kSigmoid, kTanh, kSilu, kGelu, kHardswish}) {
    if (node.op != StrCat(kind, suffix)) continue;
    if (kind == kGelu && IsSet(node.attributes, "approximate")) break;
    return {{kind, kind == kLeakyRelu ? node.attributes.at("negative_slope").number().real() : 0}};
  }
  return std::nullopt;
}

Draft::Draft(const Node& node) : op(node.op), attributes(node.attributes) {
  const OpDef& def = GlobalRegistry().FindOp(op);
  for (std::size_t i = 1; i < def.outputs.size(); ++i)
    later_outputs.emplace(def.outputs[i].name, node.outputs[i]);
  const std::vector<InputDef> defs = InputsOf(def, node.inputs.size());
  for (std::size_t i = 0; i < defs.size(); ++i) inputs.emplace(defs[i].name, node.inputs[i]);
  if (const std::optional<ConvKind> kind = ConvKindOf(node)) op = FusedConvOp(*kind);
  // The fused batch norms have another name for it.
  attributes["activation"] = attributes["act_type"] = ToString(NormActivation(node.attributes));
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

void Draft::set_activation(ActivationCall activation) {
  attributes["activation"] = attributes["act_type"] = ToString(activation.kind);
  attributes["fuse_alpha"] = activation.slope;
}

bool Draft::reads_output(const Program& program, std::string_view name) const {
  const auto found = later_outputs.find(name);
  return found != later_outputs.end() && !program[found->second].users.empty();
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
  const Node& node = program.AddNamed({}, op, std::move(ordered), std::move(known));
  for (std::size_t i = 1; i < def.outputs.size(); ++i) {
    if (const std::string& name = def.outputs[i].name; reads_output(program, name))
      program.Replace(later_outputs.at(name), node.outputs[i]);
  }
  return node.output();
}

}  // namespace phi::inline v1::graph
