// The nodes of an ONNX graph, copied out of the runtime's.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "integrations/onnxruntime/abi.h"
#include "phi/phi.h"

namespace phi::ort {

using Integers = std::vector<std::int64_t>;

struct Operand {
  int RankOr(int guess) const { return shape ? static_cast<int>(shape->size()) : guess; }

  /// Empty if it is left out.
  std::string name;
  /// Nothing unless it is a tensor of a dtype that the library has.
  std::optional<DType> dtype = {};
  /// Nothing if its rank is unknown. A size that may change between runs is negative.
  std::optional<Integers> shape = {};
  bool is_model_output = false;
  /// Set for an initializer that no run can override. It lasts as long as the runtime's graph.
  const abi::Value* constant = nullptr;
};

struct Node {
  /// A tensor is undefined if the library lacks its dtype.
  using Attribute = std::variant<std::int64_t, float, std::string, Integers, Tensor>;

  bool has_input(std::size_t index) const {
    return index < inputs.size() && !inputs[index].name.empty();
  }
  bool has_output(std::size_t index) const {
    return index < outputs.size() && !outputs[index].name.empty();
  }
  bool has(std::string_view attribute) const { return attributes.contains(attribute); }

  template <class T>
  T Get(std::string_view attribute, T usual = {}) const {
    const auto found = attributes.find(attribute);
    return found != attributes.end() ? std::get<T>(found->second) : usual;
  }
  std::int64_t Integer(std::string_view attribute, std::int64_t usual = 0) const {
    return Get(attribute, usual);
  }
  std::string Text(std::string_view attribute, std::string usual = {}) const {
    return Get(attribute, usual);
  }

  /// Its own, or else its first output's.
  std::string name;
  /// After its domain, unless that is ONNX's own.
  std::string op;
  /// The operator set in which its op took the form that it has.
  int version = 0;
  std::vector<Operand> inputs = {};
  std::vector<Operand> outputs = {};
  /// The outer values that its subgraphs read.
  std::vector<Operand> captures = {};
  std::map<std::string, Attribute, std::less<>> attributes = {};
  const abi::Node* handle = nullptr;
};

Node ReadNode(const abi::Node* handle);
/// Each after those that it reads.
std::vector<Node> ReadNodes(const abi::Graph* graph);

/// Of a TensorProto's data type.
std::optional<DType> DTypeOf(std::int64_t code);
/// A read-only view, which is undefined if the library lacks the dtype.
Tensor ViewOf(const abi::Value* value);

}  // namespace phi::ort
