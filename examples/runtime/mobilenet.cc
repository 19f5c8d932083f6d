#include "mobilenet.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace runtime {
namespace {

struct Conv {
  std::int64_t channels;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  bool is_depthwise = false;
  const char* activation = "relu6";
  std::optional<ValueId> residual = {};
};

std::int64_t ChannelsOf(const Graph& graph, ValueId x) { return graph.values()[x].meta.shape[1]; }

ValueId AddWeight(Graph& graph, const phi::Dims& shape, float deviation) {
  return graph.AddConstant(shape, RandomElements(shape, deviation, graph.values().size()));
}

ValueId AddConv(Graph& graph, ValueId x, const Conv& conv) {
  const std::int64_t depth = conv.is_depthwise ? 1 : ChannelsOf(graph, x);
  const float deviation = std::sqrt(1.5F / static_cast<float>(depth * conv.taps * conv.taps));
  std::vector inputs = {x,
                        AddWeight(graph, {conv.channels, depth, conv.taps, conv.taps}, deviation),
                        AddWeight(graph, {conv.channels}, 0.05F)};
  if (conv.residual) inputs.push_back(*conv.residual);
  return graph.AddNode("fused_conv2d_add_act", inputs,
                       {{"strides", conv.stride},
                        {"paddings", conv.taps / 2},
                        {"groups", conv.is_depthwise ? conv.channels : 1},
                        {"activation", conv.activation}});
}

ValueId AddInvertedResidual(Graph& graph, ValueId x, std::int64_t expansion, std::int64_t channels,
                            std::int64_t stride) {
  const std::int64_t wide = ChannelsOf(graph, x) * expansion;
  ValueId y = expansion > 1 ? AddConv(graph, x, {.channels = wide}) : x;
  y = AddConv(graph, y, {.channels = wide, .taps = 3, .stride = stride, .is_depthwise = true});
  const bool keeps_shape = stride == 1 && channels == ChannelsOf(graph, x);
  return AddConv(graph, y,
                 {.channels = channels,
                  .activation = "identity",
                  .residual = keeps_shape ? std::optional(x) : std::nullopt});
}

// The mean of each plane, as a depthwise convolution.
ValueId AddGlobalMean(Graph& graph, ValueId x) {
  const phi::Dims shape = graph.values()[x].meta.shape;
  const std::int64_t area = shape[2] * shape[3];
  const ValueId filter =
      graph.AddConstant({shape[1], 1, shape[2], shape[3]},
                        std::vector(shape[1] * area, 1 / static_cast<float>(area)));
  return graph.AddNode("conv2d", {x, filter}, {{"groups", shape[1]}});
}

}  // namespace

std::vector<float> RandomElements(const phi::Dims& shape, float deviation, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> elements(NumElements(shape));
  std::ranges::generate(elements, [&] { return normal(random); });
  return elements;
}

Graph PlanMobileNet(phi::Context& context, phi::DType dtype, phi::Device device) {
  struct Stage {
    std::int64_t expansion, channels, blocks, stride;
  };
  const phi::Dims image = {1, 3, 224, 224};
  Graph graph(context, {dtype, image, ChannelsLastStrides(image), device});
  ValueId x = AddConv(graph, 0, {.channels = 32, .taps = 3, .stride = 2});
  for (const Stage& stage : {Stage{1, 16, 1, 1},
                             {6, 24, 2, 2},
                             {6, 32, 3, 2},
                             {6, 64, 4, 2},
                             {6, 96, 3, 1},
                             {6, 160, 3, 2},
                             {6, 320, 1, 1}}) {
    for (std::int64_t block = 0; block < stage.blocks; ++block)
      x = AddInvertedResidual(graph, x, stage.expansion, stage.channels,
                              block == 0 ? stage.stride : 1);
  }
  x = AddGlobalMean(graph, AddConv(graph, x, {.channels = 1280}));
  graph.AddNode("softmax", {AddConv(graph, x, {.channels = 1000, .activation = "identity"})},
                {{"axis", 1}});
  return graph;
}

}  // namespace runtime
