#include "executable.h"

namespace runtime {

Executable::Executable(phi::Context& context, const Graph& graph) : context_(context) {
  const MemoryPlan layout(graph);
  memory_ = context.Allocate({phi::DType::kUInt8,
                              {static_cast<std::int64_t>(layout.bytes)},
                              {},
                              graph.values().front().meta.device});
  workspace_ = {memory_.data<std::byte>(), layout.workspace_bytes};
  for (const Value& value : graph.values()) {
    tensors_.emplace_back(memory_.data<std::byte>() + layout.offsets[tensors_.size()], value.meta);
    if (!value.constant.empty()) Fill(tensors_.back(), value.constant);
  }
  for (const Node& node : graph.nodes()) {
    Step step{node.plan, {}, &tensors_[node.output]};
    const phi::OpDef& op = phi::GlobalRegistry().FindOp(node.plan.signature().op);
    for (const ValueId input : node.inputs) {
      if (!graph.values()[input].constant.empty())
        step.plan = step.plan.Packed(context, op.inputs[step.inputs.size()].name, tensors_[input]);
      step.inputs.emplace_back(tensors_[input]);
    }
    steps_.push_back(step);
  }
}

void Executable::Run() const {
  for (const Step& step : steps_) step.plan.Run(context_, step.inputs, {step.output}, workspace_);
}

void Executable::Fill(phi::Tensor& tensor, std::vector<float> elements) {
  const phi::Tensor on_host(elements.data(), {phi::DType::kFloat32, tensor.shape()});
  phi::Cast(context_, context_.CopyTo(tensor.device(), on_host), tensor.dtype(), &tensor);
}

}  // namespace runtime
