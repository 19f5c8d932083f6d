#include "tests/support/network.h"

#include <deque>

namespace phi::testing {

Term Network::Input(const Dims& shape, double low, double high) {
  const Array& array = inputs_.emplace_back(RandomArray(random_, dtype_, shape, low, high));
  return {graph_.Input(dtype_, shape), Upload(host_, {}, DType::kFloat64, array)};
}

Term Network::Constant(const Dims& shape, double low, double high) {
  const Array array = RandomArray(random_, dtype_, shape, low, high);
  return {graph_.Constant(host_, Upload(host_, {}, dtype_, array)),
          Upload(host_, {}, DType::kFloat64, array)};
}

Term Network::Number(double number) { return {graph_.Number(number), {}, number}; }

std::vector<Term> Network::Call(std::string_view op, const std::vector<Term>& inputs,
                                List<Attribute> attributes) {
  std::vector<Graph::Value> values;
  std::vector<phi::Input> references;
  for (const Term& input : inputs) {
    values.push_back(input.value);
    if (input.number) {
      references.emplace_back(*input.number);
    } else {
      references.emplace_back(input.reference);
    }
  }
  const std::vector<Tensor> results = phi::Call(host_, op, references, attributes);
  std::vector<Term> terms;
  for (const Graph::Value value : graph_.Call(op, values, attributes))
    terms.push_back({value, results[terms.size()]});
  return terms;
}

Term Network::Conv(const Term& x, std::int64_t channels, std::int64_t taps) {
  const double bound = 1.7 / std::sqrt(x.shape()[1] * taps * taps);
  return (*this)("conv2d", {x, Constant({channels, x.shape()[1], taps, taps}, -bound, bound)},
                 {{"paddings", taps / 2}});
}

Term Network::BatchNorm(const Term& x) {
  const Dims shape = {x.shape()[1]};
  return (*this)(
      "batch_norm",
      {x, Constant(shape), Constant(shape, 0.5, 2), Constant(shape, 0.5, 2), Constant(shape)},
      {{"is_test", true}});
}

Tensor Network::Dense(const Tensor& tensor) {
  return Upload(host_, {}, DType::kFloat64, Download(host_, tensor));
}

Term Network::Reshape(const Term& x, const Dims& shape) {
  return {graph_.Reshape(x.value, shape), Dense(x.reference).AsStrided(shape, {})};
}

Term Network::Transpose(const Term& x, const Dims& order) {
  Dims shape;
  Dims strides;
  for (const std::int64_t dim : order) {
    shape.push_back(x.shape()[static_cast<int>(dim)]);
    strides.push_back(x.reference.strides()[static_cast<int>(dim)]);
  }
  return {graph_.Transpose(x.value, order), x.reference.AsStrided(shape, strides)};
}

Term Network::Slice(const Term& x, int dim, std::int64_t first, std::int64_t count,
                    std::int64_t step) {
  Dims shape = x.shape();
  Dims strides = x.reference.strides();
  const std::int64_t offset = first * strides[dim];
  shape[dim] = count;
  strides[dim] *= step;
  const std::int64_t stop = first + count * step;
  return {graph_.Slice(x.value, dim, first, stop < 0 ? INT64_MIN : stop, step),
          x.reference.AsStrided(shape, strides, offset)};
}

Term Network::Expand(const Term& x, const Dims& shape) {
  return {graph_.Expand(x.value, shape),
          Upload(host_, {}, DType::kFloat64, BroadcastTo(Download(host_, x.reference), shape))};
}

void Network::Output(const Term& term) {
  graph_.Output(term.value);
  outputs_.push_back(Download(host_, term.reference));
}

GraphPlan GraphTest::Check(const Network& network, Context& context, const GraphOptions& options,
                           double tolerance, Layout layout) {
  std::vector<Tensor> inputs;
  std::vector<TensorMeta> input_metas;
  for (const Array& input : network.inputs())
    input_metas.push_back(inputs.emplace_back(Upload(network.dtype(), input, layout)).meta());
  std::deque<Buffer> buffers;
  std::vector<Tensor*> outputs;
  std::vector<std::optional<TensorMeta>> output_metas;
  for (const Array& output : network.outputs()) {
    outputs.push_back(
        &buffers.emplace_back(context_, device(), network.dtype(), output.shape, layout).tensor());
    output_metas.emplace_back(outputs.back()->meta());
  }
  const GraphPlan plan(context, network.graph(), input_metas, output_metas, options);
  const auto bytes = static_cast<std::int64_t>(plan.workspace_bytes());
  Buffer workspace(context_, device(), DType::kUInt8, Dims{bytes}, Layout::kMisaligned);
  plan.Run(context, inputs, outputs,
           {workspace.tensor().data<std::byte>(), plan.workspace_bytes()});
  workspace.Read();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Array& expected = network.outputs()[i];
    Real largest = 0;
    for (const Value& value : expected.values) largest = std::max(largest, std::abs(value));
    EXPECT_TRUE(Near(buffers[i].Read(), expected,
                     {0, tolerance * std::max(static_cast<double>(largest), 1.0)}))
        << "output " << i << " of\n"
        << plan.Describe();
  }
  return plan;
}

std::vector<std::string> OpsOf(const GraphPlan& plan) {
  std::vector<std::string> ops(plan.steps().size());
  std::ranges::transform(plan.steps(), ops.begin(), &GraphStep::op);
  return ops;
}

}  // namespace phi::testing
