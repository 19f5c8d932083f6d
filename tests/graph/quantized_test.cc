// Graphs that dequantize and quantize run on bytes, and give what they give in floats.
#include "tests/support/network.h"

namespace phi::testing {
namespace {

using Ops = std::vector<std::string>;
using Edge = Graph::Value;

class QuantizedGraphs : public TargetTest {
 protected:
  Edge Constant(DType dtype, const Array& array) {
    return graph_.Constant(host_, testing::Upload(host_, Device::Cpu(), dtype, array));
  }
  Edge Scale(double step) { return Constant(DType::kFloat32, FilledArray({}, step)); }
  Edge Input(DType dtype, const Dims& shape) {
    inputs_.push_back(Upload(dtype, RandomArray(random_, dtype, shape, 0, 127)));
    return graph_.Input(dtype, shape);
  }
  Edge Dequantized(Edge x, double step, int zero_point) {
    return graph_.Apply(
        "dequantize_affine",
        {x, Scale(step), Constant(graph_.meta(x).dtype, FilledArray({}, zero_point))});
  }
  Edge Quantized(Edge x, double step, int zero_point, DType dtype = DType::kUInt8) {
    return graph_.Apply("quantize_affine",
                        {x, Scale(step), Constant(dtype, FilledArray({}, zero_point))});
  }
  Edge Weights(const Dims& shape, int axis) {
    return graph_.Apply(
        "dequantize_affine",
        {Constant(DType::kInt8, RandomArray(random_, DType::kInt8, shape, -127, 127)),
         Constant(DType::kFloat32,
                  RandomArray(random_, DType::kFloat32, {shape[axis]}, 1e-3, 2e-3))},
        {{"quant_axis", axis}});
  }
  Edge Biased(Edge x, const Dims& shape) {
    return graph_.Apply(
        "add", {x, Constant(DType::kFloat32, RandomArray(random_, DType::kFloat32, shape))});
  }

  void Expect(Edge output, const Ops& ops) {
    graph_.Output(output);
    std::vector<TensorMeta> metas;
    metas.reserve(inputs_.size());
    for (const Tensor& input : inputs_) metas.push_back(input.meta());
    const GraphPlan fused(context_, graph_, metas);
    const GraphPlan plain(context_, graph_, metas, {}, {.skipped_passes = GraphPasses()});
    const double error = SizeOf(graph_.meta(output).dtype) == 1 ? 1 : 1e-4;
    EXPECT_TRUE(Near(Download(fused.Run(context_, inputs_)[0]),
                     Download(plain.Run(context_, inputs_)[0]), {0, error}));
    EXPECT_EQ(OpsOf(fused), ops);
  }

  Context host_;
  Graph graph_;
  std::vector<Tensor> inputs_;
};

TEST_P(QuantizedGraphs, ALayerIsOneStep) {
  const Edge x = Dequantized(Input(DType::kUInt8, {2, 8, 7, 6}), 0.02, 61);
  const Edge y = graph_.Apply("conv2d", {x, Weights({12, 8, 3, 3}, 0)}, {{"paddings", Dims{1, 1}}});
  Expect(Quantized(graph_.Apply("relu", {Biased(y, {12, 1, 1})}), 0.02, 3), {"qlinear_conv2d"});
}

TEST_P(QuantizedGraphs, SymmetricBytesPassThroughViews) {
  const Edge x = graph_.Reshape(Dequantized(Input(DType::kInt8, {6, 4, 8}), 0.02, 0), {6, 32});
  const Edge y = graph_.Apply("matmul", {x, Weights({32, 16}, 1)});
  Expect(Quantized(graph_.Reshape(y, {6, 2, 8}), 0.03, 0, DType::kInt8), {"qlinear_matmul"});
}

TEST_P(QuantizedGraphs, ScalesAlongTheSumStayInFloats) {
  const Edge x = Dequantized(Input(DType::kInt8, {6, 16}), 0.02, 0);
  Expect(graph_.Apply("matmul", {x, Weights({16, 16}, 0)}), {"dequantize_affine", "matmul"});
}

TEST_P(QuantizedGraphs, ExactSumsTakeTheirScale) {
  const Edge w = Constant(DType::kInt8, RandomArray(random_, DType::kInt8, {24, 16}, -127, 127));
  const Edge sums = graph_.Apply("qlinear_matmul", {Input(DType::kUInt8, {2, 16, 24}), w},
                                 {{"out_dtype", DType::kInt32}});
  const Edge scale =
      Constant(DType::kFloat32, RandomArray(random_, DType::kFloat32, {16}, 0, 1e-4));
  const Edge y =
      graph_.Apply("multiply", {graph_.Apply("cast", {sums}, {{"dtype", DType::kFloat32}}), scale});
  // The second shift is along the rows.
  Expect(Biased(graph_.Apply("gelu", {Biased(y, {16})}), {16, 1}), {"qlinear_matmul", "add"});
}

TEST_P(QuantizedGraphs, ElementwiseOpsBetweenBytesAreOneStep) {
  const Edge sum = graph_.Apply("add", {Dequantized(Input(DType::kUInt8, {5, 70}), 0.02, 9),
                                        Dequantized(Input(DType::kInt8, {5, 70}), 0.03, -4)});
  Expect(Quantized(graph_.Apply("sigmoid", {sum}), 1.0 / 255, 0), {"quantized_chain"});
}

TEST_P(QuantizedGraphs, BytesInsideAChainStillSaturate) {
  const Edge x = Dequantized(Input(DType::kUInt8, {5, 70}), 0.1, 60);
  const Edge gate = Dequantized(Quantized(graph_.Apply("sigmoid", {x}), 0.002, 0), 0.002, 0);
  Expect(Quantized(graph_.Apply("multiply", {x, gate}), 0.03, 10), {"quantized_chain"});
}

TEST_P(QuantizedGraphs, AGeluWithADequantizerForEachReaderIsOneStep) {
  const std::vector<Edge> bytes = {Input(DType::kUInt8, {5, 70}), Scale(0.05),
                                   Constant(DType::kUInt8, FilledArray({}, 60))};
  const auto rounded = [&](Edge x, double step, int zero_point) {
    return Dequantized(Quantized(x, step, zero_point), step, zero_point);
  };
  const Edge scaled =
      graph_.Apply("divide", {graph_.Apply("dequantize_affine", bytes), Scale(1.414)});
  const Edge erf = rounded(graph_.Apply("erf", {scaled}), 0.008, 128);
  const Edge gate = rounded(graph_.Apply("add", {erf, Scale(1)}), 0.008, 0);
  const Edge twice =
      rounded(graph_.Apply("multiply", {graph_.Apply("dequantize_affine", bytes), gate}), 0.03, 12);
  Expect(Quantized(graph_.Apply("multiply", {twice, Scale(0.5)}), 0.015, 12), {"quantized_chain"});
}

TEST_P(QuantizedGraphs, ZeroPointsMayBeLeftOut) {
  const Edge x = graph_.Apply("dequantize_affine", {Input(DType::kUInt8, {9}), Scale(0.5)});
  Expect(graph_.Apply("quantize_affine", {graph_.Apply("sqrt", {x}), Scale(0.1)}),
         {"quantized_chain"});
}

TEST_P(QuantizedGraphs, ATinyScaleIsTakenAsItIs) {
  const Edge x = Dequantized(Input(DType::kInt8, {6, 16}), 1e-32, 0);
  Expect(Quantized(graph_.Apply("matmul", {x, Weights({16, 8}, 1)}), 1e-32, 0, DType::kInt8),
         {"qlinear_matmul"});
}

TEST_P(QuantizedGraphs, AConcatRequantizesOnlyWhatDiffers) {
  const Edge both = graph_.Apply("concat", {Dequantized(Input(DType::kUInt8, {5, 7}), 0.02, 9),
                                            Dequantized(Input(DType::kUInt8, {3, 7}), 0.02, 8)});
  Expect(Quantized(both, 0.02, 9), {"quantized_chain", "cast"});
}

PHI_TEST_ON_ALL_TARGETS(QuantizedGraphs);

}  // namespace
}  // namespace phi::testing
