#include "mobilenet.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace runtime {
namespace {

using Value = phi::Graph::Value;

struct Conv {
  std::int64_t channels;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  bool is_depthwise = false;
};

// Adds each layer as a framework would export it. Folding and fusing are the graph's work.
class Layers {
 public:
  explicit Layers(phi::Graph& graph) : graph_(graph) {}

  Value Weight(const phi::Dims& shape, float deviation) {
    const std::vector<float> elements = RandomElements(shape, deviation, ++seed_);
    return graph_.Constant(host_, phi::Tensor(elements.data(), {phi::DType::kFloat32, shape}));
  }

  Value ConvNorm(Value x, const Conv& conv) {
    const std::int64_t depth = conv.is_depthwise ? 1 : ChannelsOf(x);
    const float deviation = std::sqrt(1.5F / static_cast<float>(depth * conv.taps * conv.taps));
    x = graph_.Apply("conv2d", {x, Weight({conv.channels, depth, conv.taps, conv.taps}, deviation)},
                     {{"strides", conv.stride},
                      {"paddings", conv.taps / 2},
                      {"groups", conv.is_depthwise ? conv.channels : 1}});
    const Value mean = Weight({conv.channels}, 0.05F);
    const Value variance = graph_.Apply("exp", {Weight({conv.channels}, 0.05F)});
    return graph_.Apply("batch_norm", {x, mean, variance}, {{"is_test", true}});
  }

  Value ConvNormRelu(Value x, const Conv& conv) {
    return graph_.Apply("relu6", {ConvNorm(x, conv)});
  }

  Value InvertedResidual(Value x, std::int64_t expansion, std::int64_t channels,
                         std::int64_t stride) {
    const std::int64_t wide = ChannelsOf(x) * expansion;
    Value y = expansion > 1 ? ConvNormRelu(x, {.channels = wide}) : x;
    y = ConvNormRelu(y, {.channels = wide, .taps = 3, .stride = stride, .is_depthwise = true});
    y = ConvNorm(y, {.channels = channels});
    return stride == 1 && channels == ChannelsOf(x) ? graph_.Apply("add", {x, y}) : y;
  }

 private:
  std::int64_t ChannelsOf(Value x) const { return graph_.meta(x).shape[1]; }

  phi::Graph& graph_;
  phi::Context host_;
  unsigned seed_ = 0;
};

}  // namespace

std::vector<float> RandomElements(const phi::Dims& shape, float deviation, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> elements(NumElements(shape));
  std::ranges::generate(elements, [&] { return normal(random); });
  return elements;
}

phi::Graph MobileNet() {
  struct Stage {
    std::int64_t expansion, channels, blocks, stride;
  };
  phi::Graph graph;
  Layers layers(graph);
  Value x = graph.Input(phi::DType::kFloat32,
                        {phi::kUnknownDim, 3, phi::kUnknownDim, phi::kUnknownDim}, "image");
  x = layers.ConvNormRelu(x, {.channels = 32, .taps = 3, .stride = 2});
  for (const Stage& stage : {Stage{1, 16, 1, 1},
                             {6, 24, 2, 2},
                             {6, 32, 3, 2},
                             {6, 64, 4, 2},
                             {6, 96, 3, 1},
                             {6, 160, 3, 2},
                             {6, 320, 1, 1}}) {
    for (std::int64_t block = 0; block < stage.blocks; ++block)
      x = layers.InvertedResidual(x, stage.expansion, stage.channels,
                                  block == 0 ? stage.stride : 1);
  }
  x = graph.Apply("mean", {layers.ConvNormRelu(x, {.channels = 1280})}, {{"axis", {2, 3}}});
  graph.Output(
      graph.Apply("softmax", {graph.Apply("matmul", {x, layers.Weight({1280, 1000}, 0.03F)})}));
  return graph;
}

}  // namespace runtime
