// Each pass changes the steps as it should, and not the results.
#include <numbers>

#include "phi/core/text.h"
#include "tests/support/network.h"

namespace phi::testing {
namespace {

using Ops = std::vector<std::string>;

const std::string kConv = "fused_conv2d_add_act";
const std::string kChain = "elementwise_chain";

class Passes : public GraphTest {
 protected:
  void ExpectSteps(const Term& output, const std::string& pass, const Ops& ops) {
    net_.Output(output);
    EXPECT_EQ(OpsOf(Check(net_, context_, {}, 1e-5)), ops);
    EXPECT_NE(OpsOf(Check(net_, context_, {.skipped_passes = {pass}}, 1e-5)), ops);
  }

  void ExpectUnchanged(const Term& output, const Ops& ops) {
    net_.Output(output);
    EXPECT_EQ(OpsOf(Check(net_, context_, {}, 1e-5)), ops);
  }

  Term Near(double number) { return net_.Constant({}, number, number); }

  // As an exporter spells a norm.
  Term Standardized(const Term& x, int mean_axis, int spread_axis) {
    const auto mean = [&](const Term& terms, int axis) {
      return net_("mean", {terms}, {{"axis", axis}, {"keepdim", true}});
    };
    const Term gaps = net_("subtract", {x, mean(x, mean_axis)});
    const Term variance = mean(net_("elementwise_pow", {gaps, Near(2)}), spread_axis);
    return net_("divide", {gaps, net_("sqrt", {net_("add", {variance, Near(1e-3)})})});
  }

  Term x_ = net_.Input({2, 8, 7, 6});
};

TEST_P(Passes, ComputeConstantsOnce) {
  const Term filter = net_.Transpose(net_("tanh", {net_.Constant({8, 4, 1, 1})}), {1, 0, 2, 3});
  ExpectUnchanged(net_("conv2d", {x_, filter}), {"conv2d"});
}

TEST_P(Passes, RecognizeGeluThroughItsConstants) {
  const Term erf = net_("erf", {net_("divide", {x_, Near(std::numbers::sqrt2)})});
  ExpectSteps(net_("multiply", {net_("multiply", {x_, net_("add", {erf, Near(1)})}), Near(0.5)}),
              "inline_scalars", {"gelu"});
}

TEST_P(Passes, TakeNoOtherFormulaForGelu) {
  const Term erf = net_("erf", {net_("divide", {x_, Near(1.4)})});
  ExpectUnchanged(
      net_("multiply", {net_("multiply", {x_, net_("add", {erf, Near(1)})}), Near(0.5)}), {kChain});
}

TEST_P(Passes, RecognizeGeluByTanh) {
  const auto gelu = [&](double cubic) {
    const Term cube = net_("elementwise_pow", {x_, Near(3)});
    const Term sum = net_("add", {x_, net_("multiply", {cube, Near(cubic)})});
    const Term tanh =
        net_("tanh", {net_("multiply", {sum, Near(std::sqrt(2 / std::numbers::pi))})});
    return net_("multiply", {net_("multiply", {x_, Near(0.5)}), net_("add", {tanh, Near(1)})});
  };
  net_.Output(gelu(0.04));
  ExpectSteps(gelu(0.044715), "recognize_ops", {kChain, "gelu"});
}

TEST_P(Passes, RecognizeAnRmsNormWithItsScaleButNoShift) {
  const auto spread = [&] {
    const Term squares = net_("multiply", {x_, x_});
    return net_("add", {net_("mean", {squares}, {{"axis", -1}, {"keepdim", true}}), Near(1e-3)});
  };
  net_.Output(net_("divide", {x_, net_("sqrt", {spread()})}));
  net_.Output(net_("multiply", {net_("rsqrt", {spread()}), x_}));
  net_.Output(net_("multiply", {x_, net_("reciprocal", {net_("sqrt", {spread()})})}));
  const Term norm = net_("multiply", {x_, net_("divide", {Near(1), net_("sqrt", {spread()})})});
  const Term scaled = net_("multiply", {net_.Constant({6}), norm});
  ExpectSteps(net_("add", {scaled, net_.Constant({6})}), "recognize_ops",
              {"rms_norm", "rms_norm", "rms_norm", "rms_norm", "add"});
}

TEST_P(Passes, FoldANumberIntoTheLayerBeforeIt) {
  const Term conv = net_("add", {net_.Conv(x_, 8), net_.Constant({8, 1, 1})});
  const Term y = net_("add", {net_("multiply", {conv, Near(0.2)}), x_});
  net_.Output(net_("divide", {net_("matmul", {x_, net_.Constant({6, 5})}), Near(8)}));
  ExpectSteps(net_.Conv(y, 3), "fold_scales", {"matmul", kConv, "conv2d"});
}

TEST_P(Passes, RecognizeGatesAndClips) {
  Term y = net_.Conv(x_, 8);
  y = net_.Conv(net_("multiply", {net_("sigmoid", {y}), y}), 8);
  y = net_.Conv(net_("multiply", {y, net_("hardsigmoid", {y}, {{"slope", 1.0F / 6}})}), 8);
  ExpectSteps(net_("clip", {y}, {{"min", 0}, {"max", 6}}), "recognize_ops", {kConv, kConv, kConv});
}

TEST_P(Passes, RecognizeALayerNorm) {
  const Term scaled = net_("multiply", {Standardized(x_, -1, -1), net_.Constant({6})});
  ExpectSteps(net_("add", {scaled, net_.Constant({6})}), "recognize_ops", {"layer_norm"});
}

TEST_P(Passes, RecognizeALayerNormOfChannels) {
  Term y = net_("multiply", {net_.Constant({8, 1, 1}), Standardized(net_.Conv(x_, 8), 1, -3)});
  y = net_.Conv(net_("add", {y, net_.Constant({8, 1, 1})}), 3);
  ExpectSteps(y, "recognize_ops", {"conv2d", "layer_norm", "conv2d"});
}

TEST_P(Passes, RecognizeASignalsInstanceNorm) {
  const Term y = net_("conv1d", {net_.Input({2, 4, 30}), net_.Constant({8, 4, 3})});
  ExpectSteps(net_("conv1d", {Standardized(y, 2, 2), net_.Constant({2, 8, 3})}), "recognize_ops",
              {"conv1d", "group_norm", "conv1d"});
}

TEST_P(Passes, TakeMeansAlongTwoDimsForNoLayerNorm) {
  ExpectUnchanged(Standardized(x_, 2, 3), {"mean", "subtract", "rms_norm"});
}

TEST_P(Passes, RecognizeAGroupNorm) {
  Term y =
      net_("instance_norm", {net_.Reshape(x_, {2, 4, 84}), net_.Constant({4}), net_.Constant({4})});
  y = net_("multiply", {net_.Reshape(y, x_.shape()), net_.Constant({8, 1, 1})});
  ExpectSteps(net_("silu", {net_("add", {y, net_.Constant({8, 1, 1})})}), "recognize_ops",
              {"add_group_norm_silu"});
}

TEST_P(Passes, SinkViewsThatKeepAnEpilogueFromItsLayer) {
  const Term rows = net_.Reshape(net_.Transpose(net_.Conv(x_, 8), {0, 2, 3, 1}), {84, 8});
  Term y =
      net_("gelu", {net_.Reshape(net_("matmul", {rows, net_.Constant({8, 5})}), {2, 7, 6, 5})});
  y = net_.Reshape(net_("matmul", {net_.Reshape(y, {84, 5}), net_.Constant({5, 8})}), {2, 7, 6, 8});
  y = net_("multiply", {net_.Transpose(y, {0, 3, 1, 2}), net_.Constant({8, 1, 1})});
  ExpectSteps(net_.Conv(net_("add", {y, net_("abs", {net_.Conv(x_, 8)})}), 3), "sink_views",
              {"conv2d", "matmul", "conv2d", "abs", "matmul", "conv2d"});
}

TEST_P(Passes, SinkANormOfAProductsRows) {
  Term y = net_.Reshape(net_("matmul", {x_, net_.Constant({6, 6})}), {112, 6});
  y = net_.Reshape(net_.BatchNorm(y), x_.shape());
  ExpectSteps(net_("relu", {net_("add", {y, x_})}), "sink_views", {"matmul"});
}

TEST_P(Passes, SinkViewsThatPartAChain) {
  const Term y = net_.Reshape(net_("add", {x_, net_.Constant({7, 1})}), {16, 42});
  ExpectSteps(net_("tanh", {y}), "sink_views", {kChain});
}

TEST_P(Passes, SinkAConcatOfConvolutions) {
  const Term y = net_("concat", {net_.Conv(x_, 3), net_.Conv(x_, 5, 1)}, {{"axis", 1}});
  ExpectSteps(net_("silu", {net_.BatchNorm(y)}), "sink_concats", {kConv, kConv});
}

TEST_P(Passes, SinkNoConcatAlongAnotherAxis) {
  const Term y = net_("concat", {net_.Conv(x_, 3), net_.Conv(x_, 3)}, {{"axis", 2}});
  ExpectUnchanged(net_.BatchNorm(y), {"conv2d", "conv2d", "batch_norm"});
}

TEST_P(Passes, ReorderAnImageBeforeItIsEnlargedIntoAnOutput) {
  net_.Output(net_("bilinear_interp", {net_.Conv(x_, 5)}, {{"out_h", 28}, {"out_w", 24}}));
  const GraphPlan plan = Check(net_, context_, {}, 1e-5);
  EXPECT_EQ(OpsOf(plan), (Ops{"conv2d", "cast", "bilinear_interp"}));
  EXPECT_EQ(plan.steps().back().kernel.find("cast"), std::string::npos);
}

TEST_P(Passes, MixAFewPlanesWhereTheyLie) {
  const Term pixels = net_.Transpose(net_.Input({4, 100}), {1, 0});
  const Term mixed = net_("matmul", {pixels, net_.Constant({4, 5}), net_.Constant({5})});
  net_.Output(net_("mean", {net_("softmax", {mixed}, {{"axis", 0}})}, {{"axis", 1}}));
  const std::string problem = Check(net_, context_, {}, 1e-5).steps().at(1).problem;
  EXPECT_EQ(problem.find("[100,5]:[1,100]") == std::string::npos, device().is_cuda()) << problem;
}

TEST_P(Passes, SimplifyWhatChangesNothing) {
  Term y = net_("pad", {net_.Conv(x_, 8)}, {{"paddings", {0, 0, 0, 0, 0, 0, 0, 0}}});
  y = net_("concat", {net_("multiply", {y, Near(1)})}, {{"axis", 1}});
  y = net_.Reshape(net_.Reshape(net_.Slice(y, 1, 0, 8), {2, 336}), x_.shape());
  ExpectSteps(net_("relu", {y}), "simplify", {kConv});
}

TEST_P(Passes, SimplifyTheFlatteningOfHeads) {
  Network net(random_, DType::kBFloat16);
  const auto heads = [&] {
    return net.Reshape(net.Transpose(net.Input({2, 5, 3, 4}), {0, 2, 1, 3}), {6, 5, 4});
  };
  const Term keys = heads();
  const Term scores = net("matmul", {heads(), net.Transpose(keys, {0, 2, 1})});
  net.Output(net.Reshape(net("matmul", {scores, keys}), {2, 3, 5, 4}));
  EXPECT_EQ(OpsOf(Check(net, context_, {}, 3e-2)), (Ops{"matmul", "matmul"}));
}

TEST_P(Passes, WriteAStacksPartsInPlace) {
  const auto part = [&](const char* op) { return net_.Reshape(net_(op, {x_}), {2, 1, 8, 42}); };
  ExpectUnchanged(net_("concat", {part("tanh"), part("abs")}, {{"axis", 1}}), {"tanh", "abs"});
}

TEST_P(Passes, RepeatAScalingInTheChainOfEachReader) {
  const Term scaled = net_("multiply", {x_, net_.Input({8, 1, 1})});
  net_.Output(net_("tanh", {scaled}));
  ExpectSteps(net_("add", {scaled, x_}), "fuse_chains", {kChain, kChain});
}

TEST_P(Passes, SimplifyThePaddingOfAnyRank) {
  const Term y =
      net_("pad", {net_.Input({2, 3, 2, 3, 2})}, {{"paddings", std::vector<std::int64_t>(10)}});
  ExpectSteps(net_("tanh", {y}), "simplify", {"tanh"});
}

TEST_P(Passes, SimplifyNoProductOfNothing) {
  const std::vector<TensorMeta> metas = {{DType::kFloat32, {2, 3, 4, 0}, {}, device()},
                                         {DType::kFloat32, {6, 0, 5}, {}, device()}};
  Graph graph;
  const Graph::Value x = graph.Reshape(graph.Input(DType::kFloat32, metas[0].shape), {6, 4, -1});
  graph.Output(graph.Apply("matmul", {x, graph.Input(DType::kFloat32, metas[1].shape)}));
  EXPECT_EQ(OpsOf(GraphPlan(context_, graph, metas)), Ops{"matmul"});
}

TEST_P(Passes, SimplifyNothingThatKeepsOnlyItsShape) {
  const Term y =
      net_("pad", {net_.Slice(x_, 2, 6, 7, -1)}, {{"paddings", {0, 0, 0, 0, 0, 0, 1, -1}}});
  ExpectUnchanged(y, {"pad"});
}

TEST_P(Passes, UnrollAWeightedSumOfBranches) {
  const Term branches = net_.Reshape(x_, {2, 2, 4, 7, 6});
  const Term terms = net_("multiply", {branches, net_.Input({2, 2, 4, 1, 1})});
  ExpectSteps(net_("sum", {terms}, {{"axis", 1}}), "unroll_sums", {kChain});
}

TEST_P(Passes, UnrollTheSumOfAStack) {
  const auto layer = [&] { return net_.Reshape(net_.Input(x_.shape()), {1, 2, 8, 7, 6}); };
  const Term stack = net_("concat", {layer(), layer(), layer()}, {{"axis", 0}});
  ExpectSteps(net_("sum", {stack}, {{"axis", 0}, {"keepdim", true}}), "unroll_sums", {kChain});
}

TEST_P(Passes, FoldANumberIntoTheFiltersThatReadIt) {
  const Term y = net_("multiply", {net_("gelu", {net_.Conv(x_, 8)}), Near(1.7)});
  net_.Output(net_("conv2d", {y, net_.Constant({3, 8, 3, 3})}, {{"paddings", 1}}));
  ExpectSteps(net_.Conv(y, 5), "fold_scales", {kConv, "conv2d", "conv2d"});
}

TEST_P(Passes, FoldNoNumberThatAFilterMightNotHold) {
  Network net(random_, DType::kFloat16);
  const Term small = net("multiply", {net.Input({1, 1, 3, 3}), net.Constant({}, 0.25, 0.25)});
  const Term x = net("multiply", {net("tanh", {small}), net.Constant({}, 8, 8)});
  net.Output(net("conv2d", {x, net.Constant({2, 1, 1, 1}, 9000, 9000)}));
  EXPECT_EQ(OpsOf(Check(net, context_, {}, 1e-2)), (Ops{kChain, "conv2d"}));
}

TEST_P(Passes, KeepTheChannelsLastThroughAShuffle) {
  const Term groups =
      net_.Transpose(net_.Reshape(net_.Conv(x_, 8), {2, 2, 4, 7, 6}), {0, 2, 1, 3, 4});
  net_.Output(net_.Conv(net_.Reshape(groups, x_.shape()), 3));
  const GraphPlan plan = Check(net_, context_, {}, 1e-5);
  EXPECT_EQ(ParseProblem(plan.steps().back().problem).inputs[0].strides, (Dims{336, 1, 48, 8}));
}

TEST_P(Passes, FoldZeroPadding) {
  ExpectSteps(net_.Conv(net_("pad", {x_}, {{"paddings", {0, 0, 0, 0, 0, 1, 2, 3}}}), 5),
              "fold_padding", {"conv2d"});
}

TEST_P(Passes, FoldNoOtherPadding) {
  Term y = net_.Conv(net_("pad", {x_}, {{"paddings", {0, 0, 1, 0, 1, 1, 1, 1}}}), 5);
  y = net_.Conv(net_("pad3d", {y}, {{"paddings", 1}, {"mode", "reflect"}}), 5);
  y = net_.Conv(net_("pad3d", {y}, {{"paddings", 1}, {"pad_value", 1.0}}), 5);
  y = net_.Conv(net_("pad3d", {y}, {{"paddings", -1}}), 5);
  ExpectUnchanged(y, {"pad", "conv2d", "pad3d", "conv2d", "pad3d", "conv2d", "pad3d", "conv2d"});
}

TEST_P(Passes, FoldNormsAndScalesIntoFilters) {
  Term y = net_("subtract", {net_.BatchNorm(net_.Conv(x_, 6)), net_.Constant({1, 6, 1, 1})});
  y = net_("conv2d_transpose",
           {net_("divide", {y, net_.Constant({6, 1, 1}, 1, 2)}), net_.Constant({6, 5, 2, 2})},
           {{"strides", 2}});
  ExpectSteps(net_("multiply", {net_.Constant({5, 1, 1}), net_.BatchNorm(y)}), "fold_scales",
              {kConv, "fused_conv2d_transpose_add_act"});
}

TEST_P(Passes, FoldScalesIntoMatrices) {
  const Term y = net_("matmul", {x_, net_.Constant({9, 6})}, {{"transpose_y", true}});
  ExpectSteps(net_("multiply", {net_("add", {y, net_.Constant({9})}), net_.Constant({9})}),
              "fold_scales", {"matmul"});
}

TEST_P(Passes, FoldNoScaleOfAnotherDimOrPastAnActivation) {
  // There are as many channels as columns.
  const Term y = net_.Conv(net_("multiply", {net_.Conv(x_, 6), net_.Constant({6})}), 6);
  ExpectUnchanged(net_.BatchNorm(net_("relu", {y})), {"conv2d", "multiply", kConv, "batch_norm"});
}

TEST_P(Passes, FoldANormIntoChangingWeightsWhereThatPays) {
  const auto normalized = [&](const Term& x) {
    const Dims own = {x.shape()[1]};
    return net_(
        "relu",
        {net_("batch_norm",
              {x, net_.Input(own), net_.Input(own, 0.5, 2), net_.Input(own), net_.Input(own)},
              {{"is_test", true}})});
  };
  const Term image = net_.Input({2, 8, 70, 60});
  const Term filter = net_.Input({8, 8, 1, 1});
  net_.Output(normalized(net_("conv2d", {x_, filter})));
  net_.Output(normalized(net_("conv2d", {image, filter})));
  const Ops start = device().is_cuda()
                        ? Ops{"fold_batch_norms", kConv, kConv}
                        : Ops{"conv2d", "fused_batch_norm_act", "fold_batch_norms", kConv};
  Ops ops = {kChain, "multiply", kChain, "fused_conv2d_transpose_add_act"};
  ops.insert(ops.begin(), start.begin(), start.end());
  ExpectSteps(normalized(net_("conv2d_transpose", {image, filter})), "fold_scales", ops);
}

TEST_P(Passes, FoldNoBatchNormThatTrains) {
  ExpectUnchanged(
      net_("batch_norm", {net_.Conv(x_, 6), net_.Constant({6}), net_.Constant({6}, 1, 2)}),
      {"conv2d", "batch_norm"});
}

TEST_P(Passes, FuseResidualsAndActivations) {
  Term y = net_("leaky_relu", {net_("add", {x_, net_.Conv(x_, 8)})}, {{"negative_slope", 0.3}});
  y = net_("relu", {net_("add", {net_.BatchNorm(y), x_})});
  y = net_("gelu", {net_("add", {net_("matmul", {y, net_.Constant({6, 6})}), x_})});
  ExpectSteps(y, "fuse_epilogues", {kConv, "fused_bn_add_activation", "matmul"});
}

TEST_P(Passes, FuseNothingIntoAResultThatOthersRead) {
  const Term y = net_.Conv(x_, 8);
  ExpectUnchanged(net_("matmul", {net_("relu", {y}), y}, {{"transpose_y", true}}),
                  {"conv2d", "relu", "matmul"});
}

TEST_P(Passes, FuseChainsWithBroadcasts) {
  const Term sum = net_("add", {net_("multiply", {x_, net_.Input({8, 1, 1})}), net_.Number(0.25)});
  ExpectSteps(net_("subtract", {net_("tanh", {sum}), net_("clip", {sum}, {{"max", 0.5}})}),
              "fuse_chains", {kChain});
}

TEST_P(Passes, CutChainsAtTheirLimits) {
  Term y = x_;
  for (int i = 0; i < 20; ++i) y = net_("tanh", {y});
  for (int i = 0; i < 5; ++i) y = net_("add", {y, net_.Input({6})});
  ExpectSteps(net_("add", {y, x_}), "fuse_chains", {kChain, kChain, kChain});
}

TEST_P(Passes, KeepTheRoundingOfACast) {
  Graph graph;
  const Graph::Value narrow = graph.Apply(
      "cast", {graph.Apply("abs", {graph.Input(DType::kFloat32, {1})})}, {{"dtype", "float16"}});
  graph.Output(graph.Apply("square", {graph.Apply("cast", {narrow}, {{"dtype", "float32"}})}));
  const CompiledGraph compiled(context_, graph);
  const Tensor result =
      compiled.Run(context_, {Upload(DType::kFloat32, FilledArray({1}, -2049))})[0];
  EXPECT_EQ(Download(result).values[0], Value(2048 * 2048));
}

TEST_P(Passes, WriteStraightIntoConcatsAndOutputs) {
  const Term inner =
      net_("concat", {net_.Conv(x_, 3), net_("relu", {net_.Conv(x_, 5)})}, {{"axis", 1}});
  const Term y = net_.Conv(net_("concat", {inner, net_.Conv(x_, 16, 1)}, {{"axis", 1}}), 4);
  ExpectUnchanged(net_.Transpose(y, {0, 3, 1, 2}), {"conv2d", kConv, "conv2d", "conv2d"});
}

TEST_P(Passes, HoldOnlyTheLastOfConcatsThatShareTheirParts) {
  std::vector<Term> parts = {net_("exp", {x_})};
  while (parts.size() < 16) {
    const Term mean =
        net_("mean", {net_("concat", parts, {{"axis", 1}})}, {{"axis", 1}, {"keepdim", true}});
    parts.push_back(net_("add", {x_, mean}));
  }
  net_.Output(net_("mean", {net_("concat", parts, {{"axis", 1}})}));
  const std::size_t part_bytes = NumElements(x_.shape()) * sizeof(float);
  const GraphPlan plan = Check(net_, context_, {}, 1e-5);
  EXPECT_LT(plan.workspace_bytes(), 24 * part_bytes);
  EXPECT_EQ(std::ranges::count(OpsOf(plan), "cast"), 0);
}

TEST_P(Passes, NormalizeADenseBlockWithNoCopy) {
  for (const bool nests : {false, true}) {
    Network net(random_, DType::kFloat32);
    std::vector<Term> parts = {net.Conv(net.Input({2, 3, 7, 6}), 8)};
    for (const char* activation : {"relu", "leaky_relu", "silu"}) {
      const Term all = net("concat", parts, {{"axis", 1}});
      if (nests) parts = {all};
      parts.push_back(net.Conv(net(activation, {net.BatchNorm(all)}), 4));
    }
    net.Output(net.Conv(net("concat", parts, {{"axis", 1}}), 1));
    const GraphPlan plan = Check(net, context_, {}, 1e-5);
    EXPECT_EQ(plan.steps().size(), 8);
    for (const GraphStep& step : plan.steps())
      EXPECT_EQ(step.kernel.find("cast"), std::string::npos);
  }
}

TEST_P(Passes, CopyNeighbouringSlicesIntoAConcatAsOne) {
  const auto slice = [&](std::int64_t begin, std::int64_t end) {
    return net_.Slice(x_, 1, begin, end - begin);
  };
  net_.Output(net_("concat", {slice(3, 4), slice(4, 6), slice(0, 2), slice(1, 3)}, {{"axis", 1}}));
  EXPECT_LE(Check(net_, context_, {}, 0).steps().size(), 3);
}

TEST_P(Passes, CopyNoPartOfAConcatThatIsInItsPlace) {
  const Term row = net_.Input({1, 3});
  const auto join = [&](const Term& a, const Term& b, int axis) {
    return net_("concat", {a, b}, {{"axis", axis}});
  };
  const Term shared = net_("exp", {row});
  const Term left = join(net_("sin", {row}), shared, 0);
  net_.Output(join(left, join(shared, net_("cos", {row}), 0), 1));
  const GraphPlan plan = Check(net_, context_, {}, 1e-5);
  for (const GraphStep& step : plan.steps()) EXPECT_EQ(step.bytes, 3 * sizeof(float));
}

TEST_P(Passes, FoldTheGateOfOneImageIntoAFilter) {
  for (const std::int64_t batch : {1, 2}) {
    Network net(random_, DType::kFloat32);
    const Term x = net.Input({batch, 8, 7, 6});
    const Term gate = net("sigmoid", {net("mean", {x}, {{"axis", Dims{2, 3}}, {"keepdim", true}})});
    net.Output(net.BatchNorm(net.Conv(net("multiply", {gate, x}), 5, 1)));
    const std::vector<GraphStep> steps = Check(net, context_, {}, 1e-5).steps();
    const std::size_t multiplied = steps[steps.size() - 2].bytes / sizeof(float);
    EXPECT_EQ(multiplied, batch == 1 && !device().is_cuda() ? 5 * 8 : batch * 8 * 7 * 6);
  }
}

TEST_P(Passes, FuseSqueezeAndExcitationWhereItHasOneKernel) {
  const Term x = net_.Conv(x_, 16);
  const Term pooled = net_("pool2d", {x}, {{"global_pooling", true}, {"pooling_type", "avg"}});
  const Term units = net_("silu", {net_.Conv(pooled, 6, 1)});
  const Term y = net_.Conv(net_("multiply", {x, net_("sigmoid", {net_.Conv(units, 16, 1)})}), 16);

  const Term means = net_("mean", {y}, {{"axis", Dims{2, 3}}});
  const Term hidden = net_("relu", {net_("matmul", {means, net_.Constant({16, 4})})});
  const Term sums = net_("matmul", {hidden, net_.Constant({16, 4}), net_.Constant({16})},
                         {{"transpose_y", true}});
  const Term gates = net_.Reshape(net_("hardsigmoid", {sums}, {{"slope", 0.5}}), {2, 16, 1, 1});
  net_.Output(net_.Conv(net_("multiply", {gates, y}), 8));

  const Signature alone = ParseProblem(
      StrCat("squeeze_excite device=", device(), " x=float32[2,7,6,16] data_format=NHWC",
             " squeeze_weight=float32[4,16] excite_weight=float32[16,4]"));
  const auto fused = [&](const GraphOptions& options) {
    return std::ranges::count(OpsOf(Check(net_, context_, options, 1e-5)), "squeeze_excite");
  };
  EXPECT_EQ(fused({}), Plan(context_, alone).kernel() == "composite" ? 0 : 2);
  EXPECT_EQ(fused({.skipped_passes = {"fuse_gates"}}), 0);
}

TEST_P(Passes, TakeNoOtherGateForSqueezeAndExcitation) {
  const auto excited = [&](const Term& x, const Term& squeezed, const char* gate) {
    return net_("multiply", {x, net_(gate, {net_.Conv(net_.Conv(squeezed, 4, 1), 8, 1)})});
  };
  const auto over_pixels = [&](const char* op, const Term& x) {
    return net_(op, {x}, {{"axis", Dims{2, 3}}, {"keepdim", true}});
  };
  const Term x = net_.Conv(x_, 8);
  net_.Output(excited(x, over_pixels("max", x), "sigmoid"));
  net_.Output(excited(x, over_pixels("mean", x), "tanh"));
  net_.Output(excited(x, over_pixels("mean", x_), "sigmoid"));
  net_.Output(excited(x, net_("pool2d", {x}, {{"global_pooling", true}}), "sigmoid"));
  EXPECT_EQ(std::ranges::count(OpsOf(Check(net_, context_, {}, 1e-5)), "squeeze_excite"), 0);
}

TEST_P(Passes, KeepAGateFromThePadding) {
  const Term gated = net_("multiply", {net_.Input({1, 8, 7, 6}), net_.Input({1, 8, 1, 1})});
  net_.Output(net_("conv2d", {gated, net_.Constant({5, 8, 1, 1})}, {{"paddings", 1}}));
  EXPECT_EQ(Check(net_, context_, {}, 1e-5).steps()[0].bytes, 8 * 7 * 6 * sizeof(float));
}

TEST_P(Passes, KeepChannelsLastBetweenConvolutions) {
  Term y = net_("layer_norm", {net_.Transpose(net_.Conv(x_, 8), {0, 2, 3, 1})},
                {{"begin_norm_axis", 3}});
  net_.Output(net_.Conv(net_.Transpose(y, {0, 3, 1, 2}), 8));
  const GraphPlan plan = Check(net_, context_, {}, 1e-5);
  EXPECT_EQ(OpsOf(plan), (Ops{"conv2d", "layer_norm", "conv2d"}));
  for (const GraphStep& step : plan.steps()) EXPECT_EQ(step.kernel.find("cast"), std::string::npos);
}

TEST_P(Passes, ReuseTheArena) {
  Term y = net_.Input({64, 256});
  for (int i = 0; i < 12; ++i) y = net_("softmax", {y});
  net_.Output(y);
  EXPECT_LE(Check(net_, context_, {}, 1e-5).workspace_bytes(), 2 * 64 * 256 * sizeof(float) + 1024);
}

TEST_P(Passes, BorrowAnOutputUntilItIsWritten) {
  Term y = net_.Input({64, 256});
  for (int i = 0; i < 4; ++i) y = net_("softmax", {y});
  net_.Output(net_("add", {y, net_.Input({3, 64, 256})}));
  for (const Layout layout : {Layout::kRowMajor, Layout::kMisaligned})
    EXPECT_LE(Check(net_, context_, {}, 1e-5, layout).workspace_bytes(),
              64 * 256 * sizeof(float) + 1024);
  for (const Layout layout : kAllLayouts) Check(net_, context_, {}, 1e-5, layout);
}

TEST_P(Passes, LowerThePrecisionByTheLists) {
  Term y = net_.Conv(net_("subtract", {x_, net_.Number(0.5)}), 8);
  y = net_("softmax", {net_("multiply", {y, net_.Constant({6})})});
  net_.Output(net_.Conv(y, 8));
  for (const auto& [level, softmax] :
       {std::pair(PrecisionLevel::kO1, "float32"), {PrecisionLevel::kO2, "bfloat16"}}) {
    ContextOptions options = Options();
    options.mixed_precision = {level, DType::kBFloat16};
    Context context(options);
    const GraphPlan plan = Check(net_, context, {.skipped_passes = {"fold_casts"}}, 2e-2);
    Check(net_, context, {}, 2e-2);
    EXPECT_EQ(plan.steps()[0].op, kChain);
    EXPECT_NE(plan.steps()[1].problem.find("filter=bfloat16"), std::string::npos);
    EXPECT_NE(plan.steps()[3].problem.find(std::string("x=") + softmax), std::string::npos);
    Check(net_, context, {.skipped_passes = {"lower_precision"}}, 1e-5);
  }
}

TEST_P(Passes, FoldUpsamplingWhereThereAreTensorCores) {
  for (const char* mode : {"asymmetric", "half_pixel", "align_corners"}) {
    Network net(random_, DType::kFloat16);
    const Term large = net("nearest_interp", {net.Input({2, 16, 7, 6})},
                           {{"scale", 2.0}, {"coordinate_mode", mode}});
    net.Output(net("relu", {net("add", {net.Conv(large, 8), net.Constant({8, 1, 1})})}));
    const bool folds = device().is_cuda() && mode != std::string_view("align_corners");
    EXPECT_EQ(OpsOf(Check(net, context_, {}, 3e-3)),
              (folds ? Ops{"fused_conv2d_transpose_add_act"} : Ops{"nearest_interp", kConv}));
  }
}

TEST_P(Passes, MergeTheBranchesOfAReparameterizableBlock) {
  for (const int groups : {1, 2, 8}) {
    Network net(random_, DType::kFloat32);
    const Term x = net.Input({2, 8, 7, 6});
    const auto branch = [&](int taps) {
      return net.BatchNorm(net("conv2d", {x, net.Constant({8, 8 / groups, taps, taps})},
                               {{"groups", groups}, {"paddings", taps / 2}}));
    };
    const Term small = net("add", {net.BatchNorm(x), branch(1)});
    net.Output(net("relu", {net("add", {net("add", {small, branch(5)}), branch(3)})}));
    EXPECT_EQ(OpsOf(Check(net, context_, {}, 1e-5)), Ops{kConv});
    EXPECT_EQ(Check(net, context_, {.skipped_passes = {"merge_convs"}}, 1e-5).steps().size(), 4U);
  }
}

TEST_P(Passes, MergeNoNormThatSixteenBitsWouldSpoil) {
  for (const bool is_mixed : {false, true}) {
    Network net(random_, is_mixed ? DType::kFloat32 : DType::kFloat16);
    const Term x = net.Input({1, 4, 3, 3}, 100, 100);
    const auto each = [&](double value) { return net.Constant({4}, value, value); };
    const Term norm = net("batch_norm", {x, each(100), each(0), each(300), each(0.5)},
                          {{"is_test", true}, {"epsilon", 1e-5}});
    net.Output(net("add", {norm, net("conv2d", {x, net.Constant({4, 4, 1, 1}, 0, 0)})}));
    ContextOptions options = Options();
    if (is_mixed) options.mixed_precision = {PrecisionLevel::kO1};
    Context context(options);
    Check(net, context, {}, 1e-2);
  }
}

TEST_P(Passes, KeepAFusedOpOnTheListOfItsPlainOne) {
  net_.Output(net_("relu", {net_.Conv(x_, 8)}));
  ContextOptions options = Options();
  options.mixed_precision = {.level = PrecisionLevel::kO2,
                             .lists = {{"conv2d", PrecisionClass::kFloat32}}};
  Context context(options);
  EXPECT_EQ(OpsOf(Check(net_, context, {}, 1e-5)), Ops{kConv});
}

TEST_P(Passes, TakeANormWhoseActivationHasNoName) {
  const auto each = [&] { return net_.Constant({6}, 1, 2); };
  const Term norm =
      net_("fused_batch_norm_act", {x_, each(), each(), each(), each()}, {{"act_type", ""}});
  net_.Output(net_("add", {norm, each()}));
  const Term grouped = net_("add_group_norm_silu", {x_}, {{"groups", 2}, {"activation", ""}});
  net_.Output(net_("relu", {grouped}));
  Check(net_, context_, {}, 1e-5);
}

TEST_P(Passes, MergeOnlyWindowsThatNest) {
  std::array<int, 3> by_steps = {};
  for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
    Network net(random_, DType::kFloat32);
    const Term x = net.Input({1, 4, 4});
    const char* const format = OneOf({"NCL", "NLC"});
    const int stride = OneOf({1, 1, 2});
    const auto branch = [&] {
      const std::int64_t taps = Between(random_, 1, 4);
      const std::int64_t dilation = OneOf({1, 1, 2});
      const std::int64_t border = (taps - 1) * dilation;
      const std::int64_t before = Between(random_, 0, border);
      const int groups = OneOf({1, 1, 1, 2});
      return net("conv1d", {x, net.Constant({4, 4 / groups, taps})},
                 {{"strides", stride},
                  {"dilations", dilation},
                  {"paddings", {before, border - before}},
                  {"groups", groups},
                  {"data_format", stride == 1 && random_() % 4 == 0 ? "NCL" : format}});
    };
    const Term first = branch();
    net.Output(net("add", {first, branch()}));
    ++by_steps.at(Check(net, context_, {}, 1e-5).steps().size());
  }
  EXPECT_GT(by_steps[1], 0);
  EXPECT_GT(by_steps[2], 0);
}

TEST_P(Passes, ConvolveHalfProductsThatHaveAnEpilogueOnTheGpu) {
  Network net(random_, DType::kFloat16);
  const Term x = net.Input({3, 5, 24});
  const Term y =
      net("gelu", {net("add", {net("matmul", {x, net.Constant({24, 40})}), net.Constant({40})})});
  net.Output(net("add", {net("matmul", {y, net.Constant({24, 40})}, {{"transpose_y", true}}), x}));
  const std::string op = device().is_cuda() ? "fused_conv1d_add_act" : "matmul";
  EXPECT_EQ(OpsOf(Check(net, context_, {}, 3e-3)), (Ops{op, op}));
}

PHI_TEST_ON_BOTH_DEVICES(Passes);

}  // namespace
}  // namespace phi::testing
