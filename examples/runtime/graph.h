// A network that is planned as it is built, with no data and no kernel run.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "phi/phi.h"

namespace runtime {

/// An index into Graph::values.
using ValueId = std::size_t;

struct Value {
  phi::TensorMeta meta;
  /// The elements of a weight, on the host.
  std::vector<float> constant = {};
  /// The nodes from the one that writes it to the last that reads it.
  std::size_t first_node = 0;
  std::size_t last_node = 0;
};

struct Node {
  phi::Plan plan;
  std::vector<ValueId> inputs;
  ValueId output;
};

/// Its input is the first value, and its output the last.
class Graph {
 public:
  Graph(phi::Context& context, const phi::TensorMeta& input);

  /// It gets the dtype and device of the graph's input.
  ValueId AddConstant(const phi::Dims& shape, std::vector<float> elements);
  ValueId AddNode(const std::string& op, const std::vector<ValueId>& inputs,
                  const phi::AttributeMap& attributes = {});

  const std::vector<Value>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  phi::Context& context_;
  std::vector<Value> values_;
  std::vector<Node> nodes_;
};

/// Where each value, and the workspace, lie in one block of memory.
struct MemoryPlan {
  explicit MemoryPlan(const Graph& graph);

  std::vector<std::size_t> offsets;
  /// The workspace comes first.
  std::size_t workspace_bytes = 0;
  std::size_t bytes = 0;
};

}  // namespace runtime
