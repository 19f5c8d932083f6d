// Mixed precision widens a layer's 16-bit data and rounds its result again. These layers compute in
// float32 whatever they read, so they take the 16-bit data as it is, and give the same result.
// A sum likewise reads one dtype and writes another.
#include "phi/api/global_registry.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

constexpr auto kLayers = std::to_array<std::string_view>(
    {"group_norm", "add_group_norm_silu", "instance_norm", "layer_norm", "rms_norm", "softmax",
     "nearest_interp", "linear_interp", "bilinear_interp", "bicubic_interp", "trilinear_interp"});

ValueId Fold(Program& program, const Node& cast) {
  const DType narrow = program.dtype(cast.output());
  const Node* layer = program.SoleReadersProducer(cast.inputs[0]);
  if (cast.op != "cast" || !IsHalf(narrow) || layer == nullptr || IsView(*layer) ||
      program.dtype(layer->output()) != DType::kFloat32)
    return kNoValue;
  const OpDef& op = GlobalRegistry().FindOp(layer->op);
  if (std::ranges::count(kLayers, op.forward_op.empty() ? op.name : op.forward_op) == 0)
    return kNoValue;
  Draft draft(*layer);
  // The sum with a residual would be rounded before it is normalised.
  if (draft.input("residual") != kNoValue || draft.reads_output(program, "residual_out"))
    return kNoValue;
  for (const InputDef& def : op.inputs) {
    ValueId& input = draft.inputs.at(def.name);
    if (input == kNoValue || def.role == InputRole::kScale) continue;
    const Node* widening = program.ProducerOf(input);
    if (widening == nullptr || widening->op != "cast" ||
        program.dtype(widening->inputs[0]) != narrow)
      return kNoValue;
    input = widening->inputs[0];
  }
  return draft.Emit(program);
}

ValueId FoldIntoSum(Program& program, const Node& node) {
  const Node* before = node.op == "sum"    ? program.ProducerOf(node.inputs[0])
                       : node.op == "cast" ? program.SoleProducer(node.inputs[0])
                                           : nullptr;
  if (before == nullptr || KindOf(program.dtype(before->inputs[0])) != DTypeKind::kFloat)
    return kNoValue;
  const DType between = program.dtype(before->output());
  const DType to = program.dtype(node.output());
  // A rounding that the caller asked for stays.
  const bool folds = node.op == "sum" ? Widens(program, before)
                                      : before->op == "sum" &&
                                            (before->attributes.at("dtype").name() == "undefined" ||
                                             SizeOf(to) < SizeOf(between));
  if (!folds) return kNoValue;
  AttributeMap attributes = (node.op == "sum" ? node : *before).attributes;
  attributes["dtype"] = to;
  return program.Add("sum", before->inputs, attributes);
}

// As nodes, these casts are folded or share a launch. A parameter that varies stays as it is where
// the kernel reads it so.
void WidenParameters(Program& program, Node& node, Device device) {
  if (IsView(node) || !IsHalf(program.dtype(node.output())) || !program.GivesOneResult(node))
    return;
  const OpDef& op = GlobalRegistry().FindOp(node.op);
  if (!op.forward_op.empty()) return;
  for (std::size_t i = 0; i < std::min(op.inputs.size(), node.inputs.size()); ++i) {
    const ValueId input = node.inputs[i];
    if (op.inputs[i].role != InputRole::kScale || !program.IsTensor(input) ||
        !IsHalf(program.dtype(input)))
      continue;
    const auto reads_it = [&](const RegisteredCandidate& entry) {
      return std::ranges::count(entry.candidate->narrow_inputs, op.inputs[i].name) > 0;
    };
    if (program.IsConstant(input) ||
        !std::ranges::all_of(
            GlobalRegistry().Candidates(node.op, device.type, program.dtype(node.output())),
            reads_it))
      program.SetInput(node, i, program.Cast(input, DType::kFloat32));
  }
}

}  // namespace

void FoldCasts(Program& program, const PassContext& context) {
  Rewrite(program, [&](const Node& node) { return Fold(program, node); });
  Rewrite(program, [&](const Node& node) { return FoldIntoSum(program, node); });
  for (const NodeId id : program.Schedule())
    WidenParameters(program, program.node(id), context.device);
}

}  // namespace phi::inline v1::graph
