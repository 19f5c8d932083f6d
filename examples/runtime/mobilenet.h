#pragma once

#include "graph.h"

namespace runtime {

/// MobileNetV2's layers with random weights, from one 224 by 224 image to 1000 probabilities.
Graph PlanMobileNet(phi::Context& context, phi::DType dtype, phi::Device device);

/// The same numbers on every call with that seed.
std::vector<float> RandomElements(const phi::Dims& shape, float deviation, unsigned seed);

}  // namespace runtime
