// A group of ONNX nodes, which is converted and planned for each new set of shapes.
#pragma once

#include "integrations/onnxruntime/converter.h"
#include "integrations/onnxruntime/plan_cache.h"
#include "integrations/onnxruntime/settings.h"

namespace phi::ort {

/// Safe to run from several threads.
class Subgraph {
 public:
  /// It copies the constants, so the runtime may free its own.
  Subgraph(const abi::Graph* graph, const abi::Node* fused_node, Settings& settings);

  /// The runtime's tensors are on the host, whatever the device.
  void Run(abi::KernelContext* call);

 private:
  /// Values are numbered, since looking up their long names would be much of a conversion.
  using Slots = std::vector<int>;

  struct Input {
    std::string name;
    int slot;
    /// Its elements decide a shape, so they are a constant of each plan.
    bool is_read_on_host;
  };
  struct Step {
    Node node;
    Slots inputs;
    Slots outputs;
  };

  GraphPlan PlanFor(Context& context, const std::vector<Tensor>& inputs);
  GraphPlan Convert(Context& context, const std::vector<Tensor>& inputs) const;

  Settings& settings_;
  std::vector<Step> steps_;
  std::vector<Input> inputs_;
  Slots outputs_;
  /// It holds only the constants. Each plan is made from a copy, and so shares the packed weights.
  Graph base_;
  /// For each slot. The others are empty.
  Values constants_;
  PlanCache plans_;
};

}  // namespace phi::ort
