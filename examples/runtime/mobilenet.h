#pragma once

#include <vector>

#include "phi/phi.h"

namespace runtime {

/// MobileNetV2's layers with random weights, from images to 1000 probabilities for each.
phi::Graph MobileNet();

/// The same numbers on every call with that seed.
std::vector<float> RandomElements(const phi::Dims& shape, float deviation, unsigned seed);

}  // namespace runtime
