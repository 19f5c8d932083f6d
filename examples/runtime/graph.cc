#include "graph.h"

#include <algorithm>
#include <map>

namespace runtime {
namespace {

constexpr std::size_t kForEver = SIZE_MAX;

std::size_t Aligned(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

Graph::Graph(phi::Context& context, const phi::TensorMeta& input)
    : context_(context), values_{{.meta = input, .last_node = kForEver}} {}

ValueId Graph::AddConstant(const phi::Dims& shape, std::vector<float> elements) {
  const phi::TensorMeta& input = values_.front().meta;
  const phi::TensorMeta meta{input.dtype, shape,
                             shape.size() == 4 ? ChannelsLastStrides(shape) : phi::Dims(),
                             input.device};
  values_.push_back({.meta = meta, .constant = std::move(elements), .last_node = kForEver});
  return values_.size() - 1;
}

ValueId Graph::AddNode(const std::string& op, const std::vector<ValueId>& inputs,
                       const phi::AttributeMap& attributes) {
  phi::Signature signature{.op = op, .attributes = attributes};
  for (const ValueId input : inputs) {
    signature.inputs.push_back(values_[input].meta);
    values_[input].last_node = std::max(values_[input].last_node, nodes_.size());
  }
  // One plan's outputs are the next one's inputs.
  const phi::Plan plan(context_, signature);
  values_.push_back(
      {.meta = plan.outputs().front(), .first_node = nodes_.size(), .last_node = nodes_.size()});
  nodes_.push_back({plan, inputs, values_.size() - 1});
  return values_.size() - 1;
}

// Each value takes the first gap among the earlier ones that are alive with it.
MemoryPlan::MemoryPlan(const Graph& graph) {
  for (const Node& node : graph.nodes())
    workspace_bytes = std::max(workspace_bytes, Aligned(node.plan.workspace_bytes()));
  const auto size_of = [](const Value& value) { return Aligned(ByteRangeOf(value.meta).size()); };
  for (const Value& value : graph.values()) {
    std::multimap<std::size_t, std::size_t> taken;
    for (ValueId earlier = 0; earlier < offsets.size(); ++earlier) {
      const Value& other = graph.values()[earlier];
      if (other.last_node >= value.first_node)
        taken.emplace(offsets[earlier], offsets[earlier] + size_of(other));
    }
    std::size_t offset = workspace_bytes;
    for (const auto& [begin, end] : taken) {
      if (offset + size_of(value) > begin) offset = std::max(offset, end);
    }
    offsets.push_back(offset);
    bytes = std::max(bytes, offset + size_of(value));
  }
}

}  // namespace runtime
