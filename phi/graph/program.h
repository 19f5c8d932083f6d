// A graph as the passes see it: nodes, values, and who reads each value. Internal.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "phi/core/op.h"
#include "phi/core/tensor.h"
#include "phi/core/text.h"

namespace phi::inline v1::graph {

class ConstantPool;
class Weights;

using ValueId = int;
using NodeId = int;
inline constexpr int kNoValue = -1;
inline constexpr int kNoNode = -1;

struct Value {
  /// With no strides, and on the CPU: layouts and the device are chosen last.
  TensorMeta meta;
  NodeId producer = kNoNode;
  /// An entry for each read.
  std::vector<NodeId> users = {};
  bool is_constant = false;
  /// Set if it is a constant that the caller gave.
  std::shared_ptr<Weights> weights = nullptr;
  Scalar number = {};
  /// No value of another graph has it.
  std::uint32_t serial = 0;
};

struct Node {
  NodeId id = kNoNode;
  /// A registered op's own name, or a view's.
  std::string op;
  /// One for each of the op's.
  std::vector<ValueId> inputs;
  /// Complete.
  AttributeMap attributes;
  std::vector<ValueId> outputs = {};
  /// The names of the caller's nodes that it stands for, by their ids.
  std::map<NodeId, std::string> origins = {};

  ValueId output() const { return outputs.front(); }
  std::vector<std::string> names() const;
};

class Program {
 public:
  struct Input {
    std::string name;
    ValueId value;
  };

  explicit Program(std::shared_ptr<ConstantPool> pool);

  ValueId AddInput(std::string name, const TensorMeta& meta);
  /// Of PackedWeights.
  ValueId AddConstant(const Tensor& weights);
  ValueId AddNumber(Scalar number);
  void AddOutput(ValueId value);
  /// Infers the outputs first, so that a node that is refused changes nothing.
  Node& AddNamed(std::string name, std::string_view op, std::vector<ValueId> inputs,
                 AttributeMap attributes);
  /// For passes. Gives the first output.
  ValueId Add(std::string_view op, std::vector<ValueId> inputs, AttributeMap attributes = {}) {
    return AddNamed({}, op, std::move(inputs), std::move(attributes)).output();
  }
  /// `value` itself if it has that dtype.
  ValueId Cast(ValueId value, DType dtype);

  /// Gives the inputs their sizes, infers every shape again, and drops what no output needs.
  void Specialize(List<TensorMeta> inputs);

  /// Makes every reader of `old` read `fresh`. Nodes that are then dead are dropped, and the
  /// producer of `fresh` takes their names.
  void Replace(ValueId old, ValueId fresh);
  /// The caller infers the node again if its outputs may change.
  void SetInput(Node& node, std::size_t index, ValueId value);
  void Infer(Node& node);

  const Value& operator[](ValueId value) const { return values_[value]; }
  const Dims& shape(ValueId value) const { return values_[value].meta.shape; }
  DType dtype(ValueId value) const { return values_[value].meta.dtype; }
  bool IsConstant(ValueId value) const { return value == kNoValue || values_[value].is_constant; }
  bool IsTensor(ValueId value) const {
    return value != kNoValue && values_[value].meta.is_tensor();
  }

  Node& node(NodeId id) { return nodes_[id]; }
  const Node& node(NodeId id) const { return nodes_[id]; }
  /// It reads the graph's outputs, and is in no schedule.
  Node& sink() { return nodes_.front(); }
  const Node& sink() const { return nodes_.front(); }
  const std::vector<Input>& inputs() const { return inputs_; }
  std::size_t value_count() const { return values_.size(); }
  std::size_t node_count() const { return nodes_.size(); }
  ConstantPool& pool() const { return *pool_; }

  /// Whether only the node's first output is read.
  bool GivesOneResult(const Node& node) const;
  /// The node that computes `value` at run time, or null.
  const Node* ProducerOf(ValueId value) const;
  /// The same, if `value` is its first output and has one reader.
  const Node* SoleReadersProducer(ValueId value) const;
  /// The same, if its other outputs have none.
  const Node* SoleProducer(ValueId value) const;
  /// The same, if it calls `op`.
  const Node* SoleProducer(ValueId value, std::string_view op) const;

  /// The nodes that `roots` need, each after those that it reads.
  std::vector<NodeId> Ancestors(List<ValueId> roots, bool with_constants) const;
  /// Whether `node` must run before `values` can be had.
  bool Needs(List<ValueId> values, const Node& node) const;
  /// The nodes that run for each input.
  std::vector<NodeId> Schedule() const;

 private:
  ValueId AddValue(Value value);
  std::vector<TensorMeta> InferOutputs(Node& node) const;
  void Forget(ValueId value, NodeId user);
  void DropIfDead(NodeId id, std::map<NodeId, std::string>& names);

  // Passes hold references to these while they add more.
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<Input> inputs_;
  std::shared_ptr<ConstantPool> pool_;
};

/// Runs `body`, and names the nodes in any Error that it throws.
template <class Body>
decltype(auto) AboutNodes(const std::vector<std::string>& names, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    if (!names.empty())
      Annotate(error, StrCat(names.size() > 1 ? "nodes '" : "node '", Join(names, "', '"), "': "));
    throw;
  }
}

}  // namespace phi::inline v1::graph
