#include "phi/graph/program.h"

#include <atomic>
#include <climits>

#include "phi/dispatch/resolve.h"
#include "phi/graph/views.h"
#include "phi/graph/weights.h"
#include "phi/infermeta/elementwise.h"

namespace phi::inline v1::graph {

std::vector<std::string> Node::names() const {
  std::vector<std::string> names;
  names.reserve(origins.size());
  for (const auto& origin : origins) names.push_back(origin.second);
  return names;
}

Program::Program(std::shared_ptr<ConstantPool> pool) : pool_(std::move(pool)) {
  nodes_.push_back({.id = 0, .op = {}, .inputs = {}, .attributes = {}});
}

ValueId Program::AddValue(Value value) {
  static std::atomic<std::uint32_t> last_serial = 0;
  value.serial = last_serial.fetch_add(2, std::memory_order_relaxed) + 1;  // Odd, so never 0.
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size()) - 1;
}

ValueId Program::AddInput(std::string name, const TensorMeta& meta) {
  return inputs_.emplace_back(Input{std::move(name), AddValue({meta})}).value;
}

ValueId Program::AddConstant(const Tensor& weights) {
  const TensorMeta meta{weights.dtype(), weights.shape()};
  const PackedForms& forms = *phi::Input(weights).packed_forms();
  return AddValue({.meta = meta,
                   .is_constant = true,
                   .weights = std::make_shared<Weights>(weights, forms.allocator(), forms.id())});
}

ValueId Program::AddNumber(Scalar number) {
  return AddValue(
      {.meta = TensorMeta::HostScalar(number.dtype()), .is_constant = true, .number = number});
}

void Program::AddOutput(ValueId value) {
  sink().inputs.push_back(value);
  values_[value].users.push_back(sink().id);
}

std::vector<TensorMeta> Program::InferOutputs(Node& node) const {
  const auto meta_of = [&](ValueId input) {
    return input == kNoValue ? TensorMeta::Absent() : values_[input].meta;
  };
  if (IsView(node)) {
    const TensorMeta x = meta_of(node.inputs[0]);
    if (!x.is_tensor()) Reject("only a tensor has views, got ", x);
    return {{x.dtype, ViewShape(node, x.shape)}};
  }
  Signature signature{node.op, std::vector<TensorMeta>(node.inputs.size()),
                      std::move(node.attributes)};
  std::ranges::transform(node.inputs, signature.inputs.begin(), meta_of);
  // A policy only refuses pairs, which the context's does when the node is planned.
  ResolvedCall call = WithProblemInErrors(
      [&]() -> const Signature& { return signature; },
      [&] { return Resolve(signature, {.promotion = PromotionPolicy::kFull}); });
  node.attributes = std::move(call.attributes);
  node.inputs.resize(call.inputs.size(), kNoValue);
  for (TensorMeta& output : call.outputs) output.strides = {};
  return std::move(call.outputs);
}

Node& Program::AddNamed(std::string name, std::string_view op, std::vector<ValueId> inputs,
                        AttributeMap attributes) {
  Node node{static_cast<NodeId>(nodes_.size()), std::string(op), std::move(inputs),
            std::move(attributes)};
  const std::vector<TensorMeta> outputs = InferOutputs(node);
  if (!name.empty()) node.origins.emplace(node.id, std::move(name));
  const bool is_constant =
      std::ranges::all_of(node.inputs, [&](ValueId input) { return IsConstant(input); });
  for (const TensorMeta& meta : outputs)
    node.outputs.push_back(
        AddValue({.meta = meta, .producer = node.id, .is_constant = is_constant}));
  for (const ValueId input : node.inputs) {
    if (input != kNoValue) values_[input].users.push_back(node.id);
  }
  return nodes_.emplace_back(std::move(node));
}

ValueId Program::Cast(ValueId value, DType to) {
  return dtype(value) == to ? value : Add("cast", {value}, {{"dtype", to}});
}

void Program::Infer(Node& node) {
  const std::vector<TensorMeta> outputs =
      AboutNodes(node.names(), [&] { return InferOutputs(node); });
  for (std::size_t i = 0; i < outputs.size(); ++i) values_[node.outputs.at(i)].meta = outputs[i];
}

void Program::Specialize(List<TensorMeta> inputs) {
  if (inputs.size() != inputs_.size())
    Reject("the graph has ", inputs_.size(), " inputs, got ", inputs.size());
  if (sink().inputs.empty()) Reject("the graph has no output");
  bool was_known = true;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    TensorMeta& declared = values_[inputs_[i].value].meta;
    if (!inputs[i].is_tensor() || inputs[i].dtype != declared.dtype || !IsKnown(inputs[i].shape) ||
        !std::ranges::equal(inputs[i].shape, declared.shape, MayBeEqual))
      Reject("input '", inputs_[i].name, "' must be ", declared.dtype, declared.shape, ", got ",
             inputs[i]);
    was_known &= IsKnown(declared.shape);
    declared.shape = inputs[i].shape;
  }
  std::map<NodeId, std::string> unused;
  for (NodeId id = static_cast<NodeId>(nodes_.size()) - 1; id > 0; --id) DropIfDead(id, unused);
  if (was_known) return;
  for (const NodeId id : Schedule()) Infer(nodes_[id]);
}

void Program::Forget(ValueId value, NodeId user) {
  std::vector<NodeId>& users = values_[value].users;
  users.erase(std::ranges::find(users, user));
}

void Program::SetInput(Node& node, std::size_t index, ValueId value) {
  Forget(node.inputs[index], node.id);
  node.inputs[index] = value;
  values_[value].users.push_back(node.id);
}

void Program::DropIfDead(NodeId first, std::map<NodeId, std::string>& names) {
  for (std::vector pending = {first}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == kNoNode) continue;
    Node& node = nodes_[id];
    if (std::ranges::any_of(node.outputs,
                            [&](ValueId output) { return !values_[output].users.empty(); }))
      continue;
    if (!IsConstant(node.output())) names.merge(node.origins);
    for (const ValueId input : std::exchange(node.inputs, {})) {
      if (input == kNoValue) continue;
      Forget(input, id);
      pending.push_back(values_[input].producer);
    }
  }
}

void Program::Replace(ValueId old, ValueId fresh) {
  for (const NodeId user : std::vector(values_[old].users)) {
    Node& reader = nodes_[user];
    SetInput(reader, std::ranges::find(reader.inputs, old) - reader.inputs.begin(), fresh);
  }
  std::map<NodeId, std::string> names;
  DropIfDead(values_[old].producer, names);
  if (const NodeId heir = values_[fresh].producer; heir != kNoNode)
    nodes_[heir].origins.merge(names);
}

bool Program::GivesOneResult(const Node& node) const {
  return std::all_of(node.outputs.begin() + 1, node.outputs.end(),
                     [&](ValueId output) { return values_[output].users.empty(); });
}

const Node* Program::ProducerOf(ValueId value) const {
  return IsConstant(value) || values_[value].producer == kNoNode ? nullptr
                                                                 : &nodes_[values_[value].producer];
}

const Node* Program::SoleReadersProducer(ValueId value) const {
  const Node* producer = ProducerOf(value);
  return producer != nullptr && producer->output() == value && values_[value].users.size() == 1
             ? producer
             : nullptr;
}

const Node* Program::SoleProducer(ValueId value) const {
  const Node* producer = SoleReadersProducer(value);
  return producer != nullptr && GivesOneResult(*producer) ? producer : nullptr;
}

const Node* Program::SoleProducer(ValueId value, std::string_view op) const {
  const Node* producer = SoleProducer(value);
  return producer != nullptr && producer->op == op ? producer : nullptr;
}

bool Program::Needs(List<ValueId> values, const Node& node) const {
  return std::ranges::count(Ancestors(values, false), node.id) > 0;
}

// Outputs come in the order in which the caller computed them, however they are listed. Starting
// from the first layer's gradient would keep every activation's gradient until the end.
std::vector<NodeId> Program::Schedule() const {
  std::vector<ValueId> roots = sink().inputs;
  std::ranges::stable_sort(roots, {}, [&](ValueId root) {
    const Node* node = ProducerOf(root);
    return node == nullptr || node->origins.empty() ? INT_MAX : node->origins.rbegin()->first;
  });
  return Ancestors(roots, false);
}

// Depth first, so that a value is read soon after it is written, and with no recursion.
std::vector<NodeId> Program::Ancestors(List<ValueId> roots, bool with_constants) const {
  struct Visit {
    NodeId node;
    std::size_t next_input;
  };
  std::vector<NodeId> order;
  std::vector<Visit> path;
  std::vector<bool> is_seen(nodes_.size());
  const auto enter = [&](ValueId value) {
    if (value == kNoValue || (!with_constants && IsConstant(value))) return;
    const NodeId id = values_[value].producer;
    if (id == kNoNode || is_seen[id]) return;
    is_seen[id] = true;
    path.push_back({id, 0});
  };
  for (const ValueId root : roots) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      if (const Node& node = nodes_[visit.node]; visit.next_input < node.inputs.size()) {
        enter(node.inputs[visit.next_input++]);
      } else {
        order.push_back(node.id);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace phi::inline v1::graph
