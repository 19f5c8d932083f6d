// What turns one ONNX node into nodes of a phi::Graph, once every shape is known.
#pragma once

#include "integrations/onnxruntime/model.h"

namespace phi::ort {

using Value = Graph::Value;

/// One node's conversion. The nodes that it adds carry its name.
class Conversion {
 public:
  Conversion(const Node& onnx, std::vector<Value> values, Graph& graph, Context& context)
      : node(onnx), inputs(std::move(values)), graph_(graph), context_(context) {}

  Conversion With(std::vector<Value> values) const {
    return {node, std::move(values), graph_, context_};
  }

  /// It is empty if the input is left out.
  Value input(std::size_t index = 0) const {
    return index < inputs.size() ? inputs[index] : Value();
  }
  Dims shape(Value value) const { return graph_.meta(value).shape; }
  DType dtype(Value value) const { return graph_.meta(value).dtype; }
  bool is_constant(Value value) const { return graph_.is_constant(value); }

  /// The elements of one of the converter's `host_inputs`, or none if it is left out.
  Integers IntegersAt(std::size_t index) const;
  std::vector<double> RealsAt(std::size_t index) const;
  /// A list that older operator sets have as an attribute, and newer ones as an input.
  Integers ListOf(std::string_view attribute, std::size_t index) const {
    return node.has(attribute) ? node.Get<Integers>(attribute) : IntegersAt(index);
  }

  std::vector<Value> Call(std::string_view op, List<Value> operands,
                          List<Attribute> attributes = {}) {
    return graph_.Call(op, operands, attributes, node.name);
  }
  Value Apply(std::string_view op, List<Value> operands, List<Attribute> attributes = {}) {
    return Call(op, operands, attributes).front();
  }
  Value Cast(Value x, DType to) { return dtype(x) == to ? x : Apply("cast", {x}, {{"dtype", to}}); }
  Value Number(Scalar number) { return graph_.Number(number); }
  Value Constant(const Tensor& tensor) { return graph_.Constant(context_, tensor); }
  Value Filled(const Dims& sizes, DType type, double number);

  /// `sizes` are just those of the result.
  Value Reshape(Value x, const Dims& sizes);
  Value Transpose(Value x, const Dims& order) { return graph_.Transpose(x, order, node.name); }
  Value Expand(Value x, const Dims& sizes) { return graph_.Expand(x, sizes, node.name); }
  Value Slice(Value x, int dim, std::int64_t start, std::int64_t stop, std::int64_t step = 1) {
    return graph_.Slice(x, dim, start, stop, step, node.name);
  }

  /// Gives `change` x as an image whose height is `dim`, and puts the other dims back around its
  /// result.
  template <class Change>
  Value AlongHeight(Value x, int dim, const Change& change) {
    Dims sizes = shape(x);
    const Value image =
        change(Reshape(x, {Product(sizes, 0, dim), 1, sizes[dim], Product(sizes, dim + 1)}));
    sizes[dim] = shape(image)[2];
    return Reshape(image, sizes);
  }

  static std::int64_t Product(const Dims& sizes, int first, int end = kMaxRank);
  /// An axis, which may count from the end, among so many.
  static int DimOf(std::int64_t axis, int rank);

  const Node& node;
  const std::vector<Value> inputs;

 private:
  Graph& graph_;
  Context& context_;
};

using Values = std::vector<Value>;

/// A convolution's window and groups, as our ops take them, and one more.
std::vector<Attribute> ConvAttributes(const Conversion& c, Value filter, const Attribute& more);

struct Converter {
  enum class Takes : std::uint8_t { kFloats, kNumbers, kAnything };

  std::function<Values(Conversion&)> convert;
  /// As its first input.
  Takes takes = Takes::kFloats;
  /// The first input whose elements, and those of all later ones, `convert` reads.
  std::size_t host_inputs = SIZE_MAX;
  /// Why it cannot take a node's attributes, or nothing.
  std::string (*refusal)(const Node& node) = nullptr;
  /// It is worth a call of its own, between nodes that the runtime keeps.
  bool is_heavy = false;
};

using Converters = std::map<std::string, Converter, std::less<>>;

/// By ONNX's names.
const Converters& AllConverters();

void AddEinsumConverter(Converters& converters);
void AddElementwiseConverters(Converters& converters);
void AddLayerConverters(Converters& converters);
void AddQuantizedConverters(Converters& converters);
void AddReductionConverters(Converters& converters);
void AddResizeConverters(Converters& converters);
void AddShapeConverters(Converters& converters);

}  // namespace phi::ort
