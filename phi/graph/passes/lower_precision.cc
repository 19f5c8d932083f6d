// Mixed precision, by the lists that single calls follow. Its casts become nodes, so that those of
// weights are folded and the others join chains. The graph's inputs and outputs keep their dtypes.
#include "phi/api/global_registry.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/conv_ops.h"
#include "phi/infermeta/mixed_precision.h"

namespace phi::inline v1::graph {
namespace {

std::vector<TensorMeta> WantedInputs(const Program& program, const Node& node,
                                     const MixedPrecision& policy) {
  OpDef op = GlobalRegistry().FindOp(node.op);
  op.inputs = InputsOf(op, node.inputs.size());
  std::vector<TensorMeta> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs)
    inputs.push_back(input == kNoValue ? TensorMeta::Absent() : program[input].meta);
  // A float32 weight does not pull an op up to float32, as a float32 activation does.
  std::vector<TensorMeta> voters = inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (op.inputs[i].role == InputRole::kData && op.precision != PrecisionClass::kExempt &&
        program.IsConstant(node.inputs[i]) && inputs[i].is_tensor() &&
        inputs[i].dtype == DType::kFloat32)
      voters[i].dtype = policy.dtype;
  }
  return ApplyMixedPrecision(op, voters, policy);
}

// An op that the caller moved to another list stays there once a pass has fused it.
MixedPrecision WithFusedOps(const MixedPrecision& given) {
  MixedPrecision policy = given;
  for (const auto& [name, list] : given.lists)
    policy.lists[GlobalRegistry().FindOp(name).name] = list;
  const auto follow = [&](std::string_view plain, const std::string& fused) {
    if (const auto edit = policy.lists.find(plain); edit != policy.lists.end())
      policy.lists.emplace(fused, edit->second);
  };
  for (const ConvOp& op : ConvOps()) {
    if (op.role == ConvRole::kPlain) follow(op.name, FusedConvOp(op.kind));
  }
  follow("batch_norm", "fused_batch_norm_act");
  follow("batch_norm", "fused_bn_add_activation");
  follow("group_norm", "add_group_norm_silu");
  return policy;
}

}  // namespace

void LowerPrecision(Program& program, const PassContext& context) {
  if (context.precision.level == PrecisionLevel::kOff) return;
  const MixedPrecision policy = WithFusedOps(context.precision);
  std::map<std::pair<ValueId, DType>, ValueId> casts;
  const auto read_as = [&](Node& node, std::size_t index, DType dtype) {
    const auto [cast, is_new] = casts.try_emplace({node.inputs[index], dtype});
    if (is_new) cast->second = program.Cast(node.inputs[index], dtype);
    program.SetInput(node, index, cast->second);
  };
  std::vector<DType> declared;
  for (const ValueId output : program.sink().inputs) declared.push_back(program.dtype(output));
  for (const NodeId id : program.Schedule()) {
    Node& node = program.node(id);
    if (!IsView(node)) {
      const std::vector<TensorMeta> wanted = WantedInputs(program, node, policy);
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i].is_tensor()) read_as(node, i, wanted[i].dtype);
      }
    }
    program.Infer(node);
  }
  for (std::size_t i = 0; i < declared.size(); ++i) read_as(program.sink(), i, declared[i]);
}

}  // namespace phi::inline v1::graph
