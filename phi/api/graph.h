#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "phi/api/packed_weights.h"
#include "phi/core/attributes.h"
#include "phi/core/list.h"

namespace phi::inline v1 {

namespace graph {
class Program;
}

/// The most nodes that a graph can have.
inline constexpr int kMaxGraphNodes = 1 << 16;

/// A network: ops by name, joined by values. It has no layouts and no device until it is compiled.
///
/// Each node is checked as it is added, and one that is refused changes nothing. Copies go on
/// separately, but their plans share the weights that are folded and packed from common constants.
class PHI_API Graph {
 public:
  /// A tensor or a number of this graph or its copies. The default is an input that is left out.
  struct Value {
    std::uint64_t id = 0;

    explicit operator bool() const { return id != 0; }
  };

  Graph();
  Graph(const Graph& other);
  Graph& operator=(const Graph& other);
  ~Graph();

  /// A dim of kUnknownDim may change from run to run.
  Value Input(DType dtype, const Dims& shape, std::string_view name = {});
  /// It keeps a copy of `tensor`, unless that is PackedWeights.
  Value Constant(Context& context, const Tensor& tensor);
  /// It shares `weights`, which must be PackedWeights.
  Value Constant(const Tensor& weights);
  /// A host scalar, for elementwise ops.
  Value Number(Scalar number);

  /// Takes inputs and attributes as phi::Call does. `name` stands for the node in errors and
  /// listings. Outputs that nothing reads are not computed.
  std::vector<Value> Call(std::string_view op, List<Value> inputs, List<Attribute> attributes = {},
                          std::string_view name = {});
  /// The first output of that call.
  Value Apply(std::string_view op, List<Value> inputs, List<Attribute> attributes = {},
              std::string_view name = {}) {
    return Call(op, inputs, attributes, name).front();
  }

  // Views, which move no data unless a reshape's input cannot be laid out for it.

  /// A size of 0 is that of the input's dim in the same place, and one size of -1 is what is left.
  Value Reshape(Value x, const Dims& shape, std::string_view name = {});
  /// Dim i of the result is dim `order[i]` of `x`.
  Value Transpose(Value x, const Dims& order, std::string_view name = {});
  /// As Python's x[start:stop:step] along `axis`, so positions beyond an end are clamped.
  Value Slice(Value x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step = 1,
              std::string_view name = {});
  /// `x`, broadcast with `shape`.
  Value Expand(Value x, const Dims& shape, std::string_view name = {});

  /// Makes `value` the next output.
  void Output(Value value);

  /// Its dtype and shape, which may have unknown dims.
  TensorMeta meta(Value value) const;
  /// Whether it depends on no input.
  bool is_constant(Value value) const;
  /// The elements of a value that depends on no input, row-major on the host.
  Tensor Evaluate(Context& context, Value value) const;

 private:
  friend class GraphPlan;

  std::unique_ptr<graph::Program> program_;
};

}  // namespace phi::inline v1
