#include "integrations/onnxruntime/subgraph.h"

#include <cstdio>

#include "integrations/onnxruntime/partition.h"

namespace phi::ort {
namespace {

Values ConvertNode(const Node& node, Values inputs, Graph& graph, Context& context) {
  Conversion conversion(node, std::move(inputs), graph, context);
  try {
    return AllConverters().at(node.op).convert(conversion);
  } catch (const std::exception& error) {
    const std::string about = "node '" + node.name + "': ";
    if (std::string_view(error.what()).starts_with(about)) throw;
    throw InvalidArgumentError(about + error.what());
  }
}

Tensor OutputOf(abi::KernelContext* call, std::size_t index, const TensorMeta& meta) {
  abi::Value* value = nullptr;
  void* data = nullptr;
  abi::Check(abi::kKernelContextGetOutput(call, index, meta.shape.begin(), meta.rank(), &value));
  abi::Check(abi::kGetTensorMutableData(value, &data));
  return {data, {ViewOf(value).dtype(), meta.shape}};
}

}  // namespace

Subgraph::Subgraph(const abi::Graph* graph, const abi::Node* fused_node, Settings& settings)
    : settings_(settings) {
  std::map<std::string, int> slots;
  const auto slot_of = [&](const Operand& operand) {
    return slots.emplace(operand.name, slots.size()).first->second;
  };
  const auto slots_of = [&](const std::vector<Operand>& operands) {
    Slots list(operands.size());
    std::ranges::transform(operands, list.begin(), slot_of);
    return list;
  };
  const std::vector<Node> nodes = ReadNodes(graph);
  const Node fused = ReadNode(fused_node);
  const std::set<std::string> on_host = ValuesReadOnHost(nodes);
  for (const Operand& input : fused.inputs)
    inputs_.push_back({input.name, slot_of(input), on_host.contains(input.name)});
  outputs_ = slots_of(fused.outputs);
  for (const Node& node : nodes)
    steps_.push_back({node, slots_of(node.inputs), slots_of(node.outputs)});
  constants_.resize(slots.size());
  settings_.WithContext([&](Context& context) {
    for (Step& step : steps_) {
      for (Operand& input : step.node.inputs) {
        const abi::Value* constant = std::exchange(input.constant, nullptr);
        Value& value = constants_[slot_of(input)];
        if (constant != nullptr && !value) value = base_.Constant(context, ViewOf(constant));
      }
    }
  });
}

GraphPlan Subgraph::Convert(Context& context, const std::vector<Tensor>& inputs) const {
  Graph graph = base_;
  Values values = constants_;
  std::vector<TensorMeta> metas;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (inputs_[i].is_read_on_host) {
      values[inputs_[i].slot] = graph.Constant(context, input);
    } else {
      values[inputs_[i].slot] = graph.Input(input.dtype(), input.shape(), inputs_[i].name);
      metas.push_back({input.dtype(), input.shape(), {}, settings_.device()});
    }
  }
  for (const auto& [node, reads, writes] : steps_) {
    Values operands(reads.size());
    std::ranges::transform(reads, operands.begin(), [&](int slot) { return values[slot]; });
    const Values results = ConvertNode(node, std::move(operands), graph, context);
    for (std::size_t i = 0; i < writes.size(); ++i) {
      if (node.has_output(i)) values[writes[i]] = results.at(i);
    }
  }
  for (const int output : outputs_) graph.Output(values[output]);
  return {context, graph, metas};
}

GraphPlan Subgraph::PlanFor(Context& context, const std::vector<Tensor>& inputs) {
  std::string key;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    key += ToString(inputs[i].shape());
    if (inputs_[i].is_read_on_host)
      key.append(inputs[i].data<const char>(), ByteRangeOf(inputs[i].meta()).size());
  }
  if (const std::optional<GraphPlan> known = plans_.Find(key)) return *known;
  GraphPlan plan = Convert(context, inputs);
  plans_.Insert(std::move(key), plan);
  return plan;
}

void Subgraph::Run(abi::KernelContext* call) {
  std::vector<Tensor> given;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const abi::Value* value = nullptr;
    abi::Check(abi::kKernelContextGetInput(call, i, &value));
    given.push_back(ViewOf(value));
  }
  settings_.WithContext([&](Context& context) {
    const GraphPlan plan = PlanFor(context, given);
    // A group whose every input is a shape is planned on the CPU.
    const Device device = plan.outputs().front().device;
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!inputs_[i].is_read_on_host)
        inputs.push_back(device.is_cuda() ? context.CopyTo(device, given[i]) : given[i]);
    }
    if (settings_.lists_steps())
      std::fputs(plan.Describe(plan.Time(context, inputs)).c_str(), stderr);
    std::vector<Tensor> outputs;
    for (const TensorMeta& meta : plan.outputs())
      outputs.push_back(OutputOf(call, outputs.size(), meta));
    if (!device.is_cuda()) {
      std::vector<Tensor*> pointers(outputs.size());
      std::ranges::transform(outputs, pointers.begin(), [](Tensor& output) { return &output; });
      return plan.Run(context, inputs, pointers);
    }
    const std::vector<Tensor> results = plan.Run(context, inputs);
    for (std::size_t i = 0; i < results.size(); ++i)
      Cast(context, context.CopyTo(Device::Cpu(), results[i]), results[i].dtype(), &outputs[i]);
  });
}

}  // namespace phi::ort
