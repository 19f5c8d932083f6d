// Builds a graph, and works out each of its values by single calls in float64 as it goes.
#pragma once

#include "tests/support/target.h"

namespace phi::testing {

/// A value of the graph, and its elements.
struct Term {
  Graph::Value value = {};
  Tensor reference = {};
  std::optional<Scalar> number = {};

  const Dims& shape() const { return reference.shape(); }
};

class Network {
 public:
  Network(Random& random, DType dtype) : random_(random), dtype_(dtype) {}

  Term Input(const Dims& shape, double low = -1, double high = 1);
  Term Constant(const Dims& shape, double low = -0.5, double high = 0.5);
  Term Number(double number);
  std::vector<Term> Call(std::string_view op, const std::vector<Term>& inputs,
                         List<Attribute> attributes = {});
  /// Its first output.
  Term operator()(std::string_view op, const std::vector<Term>& inputs,
                  List<Attribute> attributes = {}) {
    return Call(op, inputs, attributes).front();
  }
  /// With a random filter that keeps its size.
  Term Conv(const Term& x, std::int64_t channels, std::int64_t taps = 3);
  /// With random running statistics.
  Term BatchNorm(const Term& x);

  Term Reshape(const Term& x, const Dims& shape);
  Term Transpose(const Term& x, const Dims& order);
  Term Slice(const Term& x, int dim, std::int64_t first, std::int64_t count, std::int64_t step = 1);
  Term Expand(const Term& x, const Dims& shape);
  void Output(const Term& term);

  const Graph& graph() const { return graph_; }
  const std::vector<Array>& inputs() const { return inputs_; }
  const std::vector<Array>& outputs() const { return outputs_; }
  DType dtype() const { return dtype_; }

 private:
  Tensor Dense(const Tensor& tensor);

  Random& random_;
  DType dtype_;
  Context host_{{.strict = true}};
  Graph graph_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
};

class GraphTest : public TargetTest {
 protected:
  /// Plans the network, runs it in poison and checks its outputs, within `tolerance` of the
  /// largest.
  GraphPlan Check(const Network& network, Context& context, const GraphOptions& options,
                  double tolerance, Layout layout = Layout::kRowMajor);

  Network net_{random_, DType::kFloat32};
};

std::vector<std::string> OpsOf(const GraphPlan& plan);

}  // namespace phi::testing
