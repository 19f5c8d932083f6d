#include "integrations/onnxruntime/partition.h"

#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

using Names = std::set<std::string>;

std::string OperandRefusal(const Operand& operand) {
  if (operand.name.empty()) return "";
  if (!operand.dtype) return "'" + operand.name + "' has a type that the library lacks";
  return operand.RankOr(0) > kMaxRank ? "'" + operand.name + "' has too many dims" : "";
}

std::string Refusal(const Node& node) {
  // Later operator sets may give an op a meaning that the converters do not know.
  constexpr int kNewestOperatorSet = 26;
  if (const char* owner = abi::Get(abi::kNodeGetEpName, node.handle);
      owner != nullptr && *owner != '\0')
    return std::string(owner) + " has it";
  const auto found = AllConverters().find(node.op);
  if (found == AllConverters().end()) return "there is no converter for its op";
  if (node.version > kNewestOperatorSet) return "its operator set is newer than the provider";
  if (node.has("broadcast") || node.has("consumed_inputs"))
    return "its operator set is older than 7";
  if (node.inputs.size() > kMaxOperands) return "it has too many inputs";
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const Operand& operand : *operands) {
      if (std::string reason = OperandRefusal(operand); !reason.empty()) return reason;
    }
  }
  const Converter& converter = found->second;
  const DType dtype = node.inputs.at(0).dtype.value();
  if ((converter.takes == Converter::Takes::kFloats && KindOf(dtype) != DTypeKind::kFloat) ||
      (converter.takes == Converter::Takes::kNumbers && dtype == DType::kBool))
    return "its converter takes no " + std::string(ToString(dtype));
  return converter.refusal != nullptr ? converter.refusal(node) : "";
}

bool GivesAnyOf(const Node& node, const Names& names) {
  return std::ranges::any_of(node.outputs,
                             [&](const Operand& output) { return names.contains(output.name); });
}

bool ReadsAnyOf(const Node& node, const Names& names) {
  return std::ranges::any_of(node.inputs,
                             [&](const Operand& input) { return names.contains(input.name); });
}

void AddNames(const std::vector<Operand>& operands, Names& names) {
  for (const Operand& operand : operands) {
    if (!operand.name.empty()) names.insert(operand.name);
  }
}

// The model's inputs that it lengthens and gives back, as a decoder does its keys and values.
Names GrowingCaches(const std::vector<Node>& nodes) {
  Names computed;
  Names caches;
  for (const Node& node : nodes) {
    if (node.op == "Concat" && node.outputs[0].is_model_output) {
      const Operand& past = node.inputs[0];
      const std::int64_t rank = past.RankOr(0);
      const std::int64_t axis = node.Integer("axis");
      if (!computed.contains(past.name) && past.shape && axis >= -rank && axis < rank &&
          (*past.shape)[(axis + rank) % rank] < 0)
        caches.insert(past.name);
    }
    AddNames(node.outputs, computed);
  }
  return caches;
}

// Such a cache has a new shape on every run, and planning would take longer than the run. So the
// runtime keeps what lies between it and the layers that have weights.
void LeaveGrowingCaches(const std::vector<Node>& nodes, std::vector<std::string>& reasons) {
  const auto has_weights = [&](std::size_t i) {
    return reasons[i].empty() && AllConverters().at(nodes[i].op).is_heavy &&
           nodes[i].has_input(1) && nodes[i].inputs[1].constant != nullptr;
  };
  Names growing = GrowingCaches(nodes);
  std::vector<bool> serves_cache(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    serves_cache[i] = ReadsAnyOf(nodes[i], growing) && !has_weights(i);
    if (serves_cache[i]) AddNames(nodes[i].outputs, growing);
  }
  // What only they read, such as the mask, may grow too.
  Names read_by_them;
  Names read_by_others;
  for (std::size_t i = nodes.size(); i-- > 0;) {
    const bool is_theirs =
        serves_cache[i] || (GivesAnyOf(nodes[i], read_by_them) &&
                            !GivesAnyOf(nodes[i], read_by_others) && !has_weights(i));
    AddNames(nodes[i].inputs, is_theirs ? read_by_them : read_by_others);
    if (is_theirs && reasons[i].empty()) reasons[i] = "it serves a cache that grows on every run";
  }
}

// Adds what `node` reads on the host, given that its own outputs are in `needed` if they are read.
void AddHostInputs(const Node& node, Names& needed) {
  const bool is_evaluated = node.op != "Shape" && GivesAnyOf(node, needed);
  for (std::size_t i = is_evaluated ? 0 : AllConverters().at(node.op).host_inputs;
       i < node.inputs.size(); ++i) {
    if (node.has_input(i)) needed.insert(node.inputs[i].name);
  }
}

// A plan is made for known shapes. So a shape that comes from data is worked out by the runtime,
// and the group that reads it has a plan for each value.
void LeaveShapesFromData(const std::vector<Node>& nodes, std::vector<std::string>& reasons) {
  Names from_shapes;
  for (const Node& node : nodes) {
    const auto is_from_shapes = [&](const Operand& input) {
      return input.name.empty() || input.constant != nullptr || from_shapes.contains(input.name);
    };
    if (node.op != "Shape" && !std::ranges::all_of(node.inputs, is_from_shapes)) continue;
    for (const Operand& output : node.outputs) from_shapes.insert(output.name);
  }
  Names needed;
  for (std::size_t i = nodes.size(); i-- > 0;) {
    if (reasons[i].empty() && GivesAnyOf(nodes[i], needed) && !GivesAnyOf(nodes[i], from_shapes))
      reasons[i] = "it works out a shape from data";
    if (reasons[i].empty()) AddHostInputs(nodes[i], needed);
  }
}

// A node's stage counts the times that a path to it goes from the runtime's nodes to ours.
std::map<int, std::vector<std::size_t>> Stages(const std::vector<Node>& nodes,
                                               const std::vector<std::string>& reasons) {
  struct Source {
    int stage;
    bool is_left;
  };
  std::map<std::string, Source> sources;
  std::map<int, std::vector<std::size_t>> stages;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const bool is_left = !reasons[i].empty();
    int stage = 0;
    for (const auto* operands : {&nodes[i].inputs, &nodes[i].captures}) {
      for (const Operand& input : *operands) {
        if (const auto found = sources.find(input.name); found != sources.end())
          stage =
              std::max(stage, found->second.stage + (found->second.is_left && !is_left ? 1 : 0));
      }
    }
    for (const Operand& output : nodes[i].outputs) {
      if (!output.name.empty()) sources[output.name] = {stage, is_left};
    }
    if (!is_left) stages[stage].push_back(i);
  }
  return stages;
}

}  // namespace

Partition PartitionNodes(const std::vector<Node>& nodes) {
  std::vector<std::string> reasons(nodes.size());
  std::ranges::transform(nodes, reasons.begin(), Refusal);
  LeaveGrowingCaches(nodes, reasons);
  LeaveShapesFromData(nodes, reasons);
  Partition partition;
  const auto is_heavy = [&](std::size_t index) {
    return AllConverters().at(nodes[index].op).is_heavy;
  };
  for (const auto& [stage, members] : Stages(nodes, reasons)) {
    if (members.size() < nodes.size() && std::ranges::none_of(members, is_heavy)) {
      for (const std::size_t index : members)
        reasons[index] = "it is light, and lies among nodes that the runtime keeps";
      continue;
    }
    std::vector<const abi::Node*>& group = partition.groups.emplace_back();
    for (const std::size_t index : members) group.push_back(nodes[index].handle);
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!reasons[i].empty()) partition.left.push_back({nodes[i].name, nodes[i].op, reasons[i]});
  }
  return partition;
}

Names ValuesReadOnHost(const std::vector<Node>& group) {
  Names needed;
  for (auto node = group.rbegin(); node != group.rend(); ++node) AddHostInputs(*node, needed);
  return needed;
}

}  // namespace phi::ort
