// A whole training step as one graph: its fusions, its layouts and its memory.
#include "tests/support/network.h"

namespace phi::testing {
namespace {

using Ops = std::vector<std::string>;

class Training : public GraphTest {
 protected:
  Ops Steps(const std::vector<Term>& outputs, const GraphOptions& options = {}) {
    for (const Term& output : outputs) net_.Output(output);
    return OpsOf(Check(net_, context_, options, 2e-5));
  }

  Term Slope(const std::string& activation, const Term& input, const Term& output) {
    if (activation == "silu") return net_("silu_grad", {input, output, grad_});
    const bool takes_output = activation.starts_with("relu") || activation == "tanh";
    return net_(activation + "_grad", {takes_output ? output : input, grad_});
  }

  std::vector<Term> BatchNorm(const Term& x) {
    return net_.Call("batch_norm", {x, mean_, variance_, scale_, bias_});
  }
  std::vector<Term> BatchNormGrad(const Term& x, const std::vector<Term>& norm, const Term& grad) {
    return net_.Call("batch_norm_grad", {x, scale_, bias_, {}, {}, norm[3], norm[4], {}, grad});
  }

  Term x_ = net_.Input({3, 8, 7, 6});
  Term grad_ = net_.Input({3, 8, 7, 6});
  Term scale_ = net_.Input({8}, 0.5, 4);
  Term bias_ = net_.Input({8});
  Term mean_ = net_.Input({8});
  Term variance_ = net_.Input({8}, 0.5, 2);
};

TEST_P(Training, FusesEachActivationWithItsNormInBothDirections) {
  Ops expected;
  for (const char* activation :
       {"relu", "relu6", "leaky_relu", "tanh", "silu", "gelu", "hardswish"}) {
    const std::vector<Term> batch = BatchNorm(x_);
    const Term y = net_(activation, {batch[0]});
    for (const Term& each : {y, batch[1], batch[2]}) net_.Output(each);
    for (const Term& each : BatchNormGrad(x_, batch, Slope(activation, batch[0], y)))
      net_.Output(each);

    const std::vector<Term> group = net_.Call("group_norm", {x_, scale_, bias_}, {{"groups", 2}});
    const Term z = net_(activation, {group[0]});
    net_.Output(z);
    for (const Term& each :
         net_.Call("group_norm_grad",
                   {x_, scale_, bias_, {}, group[1], group[2], Slope(activation, group[0], z)},
                   {{"groups", 2}}))
      net_.Output(each);
    expected.insert(expected.end(), {"fused_batch_norm_act", "fused_batch_norm_act_grad",
                                     "add_group_norm_silu", "add_group_norm_silu_grad"});
  }
  EXPECT_EQ(Steps({}), expected);
  EXPECT_NE(Steps({}, {.skipped_passes = {"fuse_gradients"}}), expected);
}

TEST_P(Training, FusesAFrozenNorm) {
  const std::vector<Attribute> frozen = {{"use_global_stats", true}};
  const Term y = net_("batch_norm", {x_, mean_, variance_, scale_, bias_}, frozen);
  const Term slope = net_("gelu_grad", {y, grad_});
  EXPECT_EQ(Steps(net_.Call("batch_norm_grad",
                            {x_, scale_, bias_, mean_, variance_, {}, {}, {}, slope}, frozen)),
            (Ops{"elementwise_chain", "fused_batch_norm_act_grad"}));
}

TEST_P(Training, GivesAResidualsGradientFromTheNormsStep) {
  const std::vector<Term> norm = BatchNorm(x_);
  const Term y = net_("relu", {net_("add", {norm[0], net_.Input(x_.shape())})});
  const Term slope = net_("relu_grad", {y, grad_});
  EXPECT_EQ(Steps({y, BatchNormGrad(x_, norm, slope)[0], slope}),
            (Ops{"fused_bn_add_activation", "fused_bn_add_activation_grad"}));
}

TEST_P(Training, TakesNoSlopeFromAnotherNorm) {
  const std::vector<Term> norm = BatchNorm(x_);
  const Term other = net_("batch_norm", {x_, {}, {}, scale_, bias_}, {{"epsilon", 0.5}});
  const Ops steps = Steps({BatchNormGrad(x_, norm, net_("gelu_grad", {other, grad_}))[0]});
  EXPECT_EQ(steps.back(), "batch_norm_grad");
}

TEST_P(Training, FusesNoResidualThatANormsStatisticsMake) {
  const std::vector<Term> norm = BatchNorm(x_);
  const Term residual = net_("multiply", {grad_, net_.Reshape(norm[3], {8, 1, 1})});
  EXPECT_EQ(Steps({net_("add", {norm[0], residual})}), (Ops{"batch_norm", "elementwise_chain"}));
}

TEST_P(Training, AddsGradientsInAConvolutionsEpilogue) {
  const std::vector<std::vector<Attribute>> windows = {
      {{"strides", 2}, {"padding_algorithm", "SAME"}},
      {{"strides", {3, 2}}, {"paddings", {0, 2, 1, 0}}, {"dilations", 2}},
      {{"strides", 4}}};
  Ops expected;
  for (const std::vector<Attribute>& window : windows) {
    const Term filter = net_.Input({5, 8, 3, 2});
    const Term y = net_("conv2d", {x_, filter}, window);
    const std::vector<Term> grads =
        net_.Call("conv2d_grad", {x_, filter, net_.Input(y.shape())}, window);
    net_.Output(grads[1]);
    net_.Output(net_("add", {grads[0], grad_}));
    expected.insert(expected.end(), {"conv2d_grad", "fused_conv2d_transpose_add_act"});
  }
  EXPECT_EQ(Steps({}), expected);
}

TEST_P(Training, KeepsFewGradientsAtOnceWhateverTheOrderOfItsOutputs) {
  std::vector<Term> sums(12);
  Term y = net_.Input({64, 256});
  for (Term& sum : sums) sum = net_("sum", {y = net_("softmax", {y})}, {{"axis", 0}});
  for (int i = 11; i >= 0; --i) net_.Output(sums[i]);
  const GraphPlan plan = Check(net_, context_, {}, 1e-5);
  // A GPU runs such small steps side by side, which the next test bounds.
  if (device().is_cuda()) return;
  EXPECT_LT(plan.workspace_bytes(), 3 * 64 * 256 * sizeof(float));
}

TEST_P(Training, HoldsLittleMoreForStepsThatRunSideBySide) {
  for (const std::int64_t mebibytes : {4, 64}) {
    const TensorMeta x{DType::kFloat32, {mebibytes << 10, 256}, {}, device()};
    Graph graph;
    std::vector<Graph::Value> sums(40);
    Graph::Value y = graph.Input(x.dtype, x.shape);
    for (Graph::Value& sum : sums)
      sum = graph.Apply("sum", {y = graph.Apply("softmax", {y})}, {{"axis", 0}});
    for (int i = 39; i >= 0; --i) graph.Output(sums[i]);
    const std::int64_t side_by_side = device().is_cuda() && mebibytes < 32 ? 32 : 0;
    EXPECT_LT(GraphPlan(context_, graph, {x}).workspace_bytes(),
              static_cast<std::size_t>(3 * mebibytes + side_by_side) << 20);
  }
}

TEST_P(Training, SavesResultsWhereTheirKernelsWriteThem) {
  const Term y = net_.Conv(x_, 8);
  const Term z = net_("relu", {y});
  for (const Term& each : {y, z, net_.Conv(z, 8)}) net_.Output(each);
  std::vector<Tensor> inputs;
  for (const Array& input : net_.inputs()) inputs.push_back(Upload(DType::kFloat32, input));
  std::vector<TensorMeta> metas(inputs.size());
  std::ranges::transform(inputs, metas.begin(), &Tensor::meta);
  const CompiledGraph compiled(context_, net_.graph(), {.row_major_outputs = false});
  EXPECT_EQ(OpsOf(compiled.PlanFor(context_, metas)), (Ops{"conv2d", "relu", "conv2d"}));
  const std::vector<Tensor> results = compiled.Run(context_, inputs);
  EXPECT_EQ(compiled.cached_plan_count(), 1U);
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].strides(), ChannelsLastStrides(x_.shape()));
    EXPECT_TRUE(Near(Download(results[i]), net_.outputs()[i], {0, 1e-4}));
  }
}

TEST_P(Training, FoldsTheCastsAroundANorm) {
  for (const DType result : {DType::kBFloat16, DType::kFloat16}) {
    Graph graph;
    const auto cast = [&](Graph::Value x, DType to) {
      return graph.Apply("cast", {x}, {{"dtype", to}});
    };
    const Graph::Value x = cast(graph.Input(DType::kBFloat16, x_.shape()), DType::kFloat32);
    const std::vector<Graph::Value> norm = graph.Call("group_norm", {x}, {{"groups", 2}});
    graph.Output(cast(graph.Apply("silu", {norm[0]}), result));
    graph.Output(norm[2]);
    const Tensor input =
        Upload(DType::kBFloat16, RandomArray(random_, DType::kBFloat16, x_.shape()));
    const GraphPlan folded(context_, graph, {input.meta()});
    const GraphPlan plain(context_, graph, {input.meta()}, {}, {.skipped_passes = {"fold_casts"}});
    EXPECT_EQ(folded.steps().size(), result == DType::kBFloat16 ? 1U : 3U);
    for (const int output : {0, 1}) {
      EXPECT_TRUE(Near(Download(folded.Run(context_, {input})[output]),
                       Download(plain.Run(context_, {input})[output]),
                       {output == 0 ? 8e-3 : 1e-6, 1e-6}));
    }
  }
}

TEST_P(Training, MovesCastsThroughTheViewsAroundANorm) {
  constexpr DType kHalf = DType::kBFloat16;
  Graph graph;
  const auto cast = [&](Graph::Value x, DType to) {
    return graph.Apply("cast", {x}, {{"dtype", to}});
  };
  const Graph::Value wide = cast(graph.Input(kHalf, {3, 4, 10}), DType::kFloat32);
  const Graph::Value norm = graph.Apply("layer_norm", {graph.Reshape(wide, {12, 10})});
  const Graph::Value image = graph.Reshape(norm, {3, 4, 10});
  const Graph::Value again = cast(cast(cast(image, kHalf), DType::kFloat32), kHalf);
  graph.Output(graph.Apply("multiply", {again, again}));
  const Tensor x = Upload(kHalf, RandomArray(random_, kHalf, {3, 4, 10}));
  const GraphPlan moved(context_, graph, {x.meta()});
  const GraphPlan plain(context_, graph, {x.meta()}, {}, {.skipped_passes = {"move_casts"}});
  EXPECT_EQ(OpsOf(moved), (Ops{"layer_norm", "multiply"}));
  EXPECT_NE(OpsOf(plain), OpsOf(moved));
  EXPECT_TRUE(Near(Download(moved.Run(context_, {x})[0]), Download(plain.Run(context_, {x})[0]),
                   {2e-2, 1e-5}));
}

TEST_P(Training, RoundsAValueOnceForAllItsReaders) {
  Graph graph;
  const Graph::Value x = graph.Input(DType::kFloat32, {6, 6});
  const auto rounded = [&] { return graph.Apply("cast", {x}, {{"dtype", DType::kFloat16}}); };
  graph.Output(graph.Apply("matmul", {rounded(), rounded()}));
  EXPECT_EQ(OpsOf(GraphPlan(context_, graph, {{DType::kFloat32, {6, 6}, {}, device()}})),
            (Ops{"cast", "matmul"}));
}

TEST_P(Training, FusesALayerNormWithItsResidualStream) {
  constexpr DType kHalf = DType::kBFloat16;
  const Dims shape = {5, 24};
  Graph graph;
  std::vector<Tensor> inputs;
  std::vector<TensorMeta> metas;
  const auto input = [&](DType dtype, const Dims& dims) {
    metas.push_back(inputs.emplace_back(Upload(dtype, RandomArray(random_, dtype, dims))).meta());
    const Graph::Value given = graph.Input(dtype, dims);
    return dtype == kHalf ? graph.Apply("cast", {given}, {{"dtype", DType::kFloat32}}) : given;
  };
  const Graph::Value scale = input(DType::kFloat32, {24});
  const Graph::Value sum = graph.Apply("add", {input(kHalf, shape), input(DType::kFloat32, shape)});
  const std::vector<Graph::Value> norm = graph.Call("layer_norm", {sum, scale});
  const std::vector<Graph::Value> grads =
      graph.Call("layer_norm_grad", {sum, scale, {}, norm[1], norm[2], input(kHalf, shape)});
  graph.Output(graph.Apply("cast", {norm[0]}, {{"dtype", kHalf}}));
  graph.Output(graph.Apply("add", {input(DType::kFloat32, shape), grads[0]}));
  graph.Output(grads[1]);
  const GraphPlan fused(context_, graph, metas);
  const GraphPlan plain(context_, graph, metas, {}, {.skipped_passes = {"fuse_layer_norms"}});
  EXPECT_EQ(OpsOf(fused), (Ops{"mixed_layer_norm", "mixed_layer_norm_grad"}));
  for (const int output : {0, 1, 2}) {
    EXPECT_TRUE(Near(Download(fused.Run(context_, inputs)[output]),
                     Download(plain.Run(context_, inputs)[output]),
                     {output == 0 ? 8e-3 : 1e-5, 1e-5}));
  }
}

TEST_P(Training, SumsABiasGradientWhileItMakesTheTerms) {
  const Term sloped = net_("gelu_grad", {x_, grad_});
  const Term rows = net_.Reshape(net_.Transpose(sloped, {0, 2, 3, 1}), {126, 8});
  const Term gate = net_("sum", {net_("multiply", {x_, grad_})}, {{"axis", Dims{2, 3}}});
  EXPECT_EQ(Steps({sloped, net_("sum", {rows}, {{"axis", 0}}), gate}),
            (Ops{"summed_chain", "summed_chain"}));
}

TEST_P(Training, LeavesASumWhoseDimsAViewHasMixed) {
  const Term mixed = net_.Reshape(net_("exp", {x_}), {3, 7, 8, 6});
  const Term swapped = net_.Transpose(net_("tanh", {x_}), {1, 0, 2, 3});
  EXPECT_EQ(Steps({net_("sum", {mixed}, {{"axis", Dims{0, 2, 3}}}),
                   net_("sum", {swapped}, {{"axis", Dims{2, 3}}})}),
            (Ops{"exp", "sum", "tanh", "sum"}));
}

TEST_P(Training, ScalesAPooledGradientBeforeItIsSpread) {
  const Term spread = net_.Expand(net_.Input({3, 8, 1, 1}), x_.shape());
  EXPECT_EQ(Steps({net_("add", {net_("divide", {spread, net_.Number(42)}), grad_})}),
            (Ops{"divide", "add"}));
}

TEST_P(Training, SumsHalvesAsTheyAreAndCastsParametersTogether) {
  Graph graph;
  const auto cast = [&](Graph::Value x, DType to) {
    return graph.Apply("cast", {x}, {{"dtype", to}});
  };
  std::vector<Tensor> inputs;
  std::vector<TensorMeta> metas;
  for (int i = 1; i <= 3; ++i) {
    const Graph::Value narrow = cast(graph.Input(DType::kFloat32, {257, i}), DType::kBFloat16);
    const Graph::Value terms =
        cast(graph.Apply("pad", {narrow}, {{"paddings", Dims{0, 1, 0, 0}}}), DType::kFloat32);
    graph.Output(
        cast(cast(graph.Apply("sum", {terms}, {{"axis", 0}}), DType::kBFloat16), DType::kFloat32));
    metas.push_back(
        inputs.emplace_back(Upload(DType::kFloat32, FilledArray({257, i}, 1.001))).meta());
  }
  const GraphPlan plan(context_, graph, metas);
  // Each rounding shows: the terms become 1, and their sum 256.
  for (const Tensor& sums : plan.Run(context_, inputs))
    EXPECT_TRUE(Near(Download(sums), FilledArray(sums.shape(), 256)));
  EXPECT_EQ(plan.steps().size(), device().is_cuda() ? 8U : 12U) << plan.Describe();
}

PHI_TEST_ON_BOTH_DEVICES(Training);

}  // namespace
}  // namespace phi::testing
