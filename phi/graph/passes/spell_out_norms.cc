// A batch norm's kernels take packed images, but a chain reads a slice of a concat where it lies.
// So an inference norm of such a slice, as in a dense block, is spelled as elementwise ops.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/channel_norm.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {
namespace {

/// With fewer, the copy that is saved takes less time than a step to compute the factors.
constexpr std::int64_t kLeastElements = 1 << 20;

// Whether a longer concat holds `value`, or else the parts of `value` side by side.
bool LiesInAConcat(const Program& program, ValueId value) {
  const Node* producer = program.ProducerOf(value);
  const auto holds = [&](std::span<const ValueId> parts) {
    return std::ranges::any_of(program[parts[0]].users, [&](NodeId id) {
      const Node& user = program.node(id);
      return user.op == "concat" && user.inputs.size() > parts.size() &&
             !std::ranges::search(user.inputs, parts).empty();
    });
  };
  return holds({&value, 1}) ||
         (producer != nullptr && producer->op == "concat" && holds(producer->inputs));
}

ValueId SpellOut(Program& program, const Node& node) {
  const ValueId x = node.inputs[0];
  const DType dtype = program.dtype(node.output());
  if (!UsesRunningStatistics(node.attributes) || ComputeDType(dtype) != DType::kFloat32 ||
      !LiesInAConcat(program, x))
    return kNoValue;
  const Draft norm(node);
  const bool has_fixed_factors =
      program.IsConstant(norm.input("variance")) && program.IsConstant(norm.input("scale"));
  if (!has_fixed_factors && NumElements(program.shape(x)) < kLeastElements) return kNoValue;

  const auto wide = [&](std::string_view name) {
    return program.Cast(norm.input(name), DType::kFloat32);
  };
  Dims shape = Dims::Filled(program.shape(x).size(), 1);
  shape[Image(program[x].meta, node.attributes).channel_dim] = -1;
  const auto by_channel = [&](ValueId vector) {
    return program.Add(kReshape, {vector}, {{"shape", shape}});
  };
  const ValueId epsilon = program.AddNumber(node.attributes.at("epsilon").number());
  ValueId factor = program.Add("rsqrt", {program.Add("add", {wide("variance"), epsilon})});
  if (norm.input("scale") != kNoValue) factor = program.Add("multiply", {factor, wide("scale")});
  ValueId y = program.Add("subtract", {wide("x"), by_channel(wide("mean"))});
  y = program.Add("multiply", {y, by_channel(factor)});
  if (norm.input("bias") != kNoValue) y = program.Add("add", {y, by_channel(wide("bias"))});
  if (norm.has_activation()) {
    const Activation activation = ParseActivation(norm.attributes.at("activation").name());
    AttributeMap attributes;
    if (activation == Activation::kLeakyRelu)
      attributes["negative_slope"] = norm.attributes.at("fuse_alpha");
    y = program.Add(ToString(activation), {y}, attributes);
  }
  return program.Cast(y, dtype);
}

}  // namespace

void SpellOutNorms(Program& program, const PassContext& /*context*/) {
  Rewrite(program, [&](const Node& node) {
    const bool is_batch_norm = node.op == "batch_norm" || node.op == "fused_batch_norm_act";
    return is_batch_norm ? SpellOut(program, node) : kNoValue;
  });
}

}  // namespace phi::inline v1::graph
