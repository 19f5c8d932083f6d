// A residual and an activation go into the convolution, product or norm whose result they take.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"

namespace phi::inline v1::graph {
namespace {

// The producer of `root`'s input, as an op that has an epilogue and no activation yet.
std::optional<Draft> OpenLayer(const Program& program, const Node& root, int input) {
  const Node* node = program.SoleReadersProducer(root.inputs[input]);
  if (node == nullptr || !AreAlike(program, node->output(), root.output())) return std::nullopt;
  constexpr auto kOthers = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"matmul", "matmul"},
      {"batch_norm", "fused_batch_norm_act"},
      {"fused_batch_norm_act", "fused_batch_norm_act"},
      {"fused_bn_add_activation", "fused_bn_add_activation"},
      {"group_norm", "add_group_norm_silu"},
      {"add_group_norm_silu", "add_group_norm_silu"},
  });
  const auto* other =
      std::ranges::find(kOthers, node->op, [](const auto& entry) { return entry.first; });
  if (other == kOthers.end() && !ConvKindOf(*node)) return std::nullopt;
  Draft draft(*node);
  if (other != kOthers.end()) draft.op = other->second;
  return draft.has_activation() ? std::nullopt : std::optional(draft);
}

ValueId FuseResidual(Program& program, const Node& sum) {
  for (const int side : {0, 1}) {
    const ValueId residual = sum.inputs[1 - side];
    std::optional<Draft> draft = OpenLayer(program, sum, side);
    // A group norm adds its residual before it normalises.
    if (!draft || draft->has_residual() || draft->op == "add_group_norm_silu" ||
        !AreAlike(program, residual, sum.output()))
      continue;
    // The residual may come from a norm's own statistics.
    const Node& layer = *program.ProducerOf(sum.inputs[side]);
    if (!program.GivesOneResult(layer) && program.Needs({residual}, layer)) continue;
    if (draft->op == "fused_batch_norm_act") draft->op = "fused_bn_add_activation";
    for (const char* name : {"residual_data", "residual", "z"}) draft->inputs[name] = residual;
    return draft->Emit(program);
  }
  return kNoValue;
}

ValueId FuseActivation(Program& program, const Node& node) {
  const std::optional<ActivationCall> activation = ActivationOf(node);
  std::optional<Draft> draft = activation ? OpenLayer(program, node, 0) : std::nullopt;
  if (!draft) return kNoValue;
  draft->set_activation(*activation);
  return draft->Emit(program);
}

}  // namespace

void FuseEpilogues(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    return IsBinary(node, "add") ? FuseResidual(program, node) : FuseActivation(program, node);
  });
}

}  // namespace phi::inline v1::graph
