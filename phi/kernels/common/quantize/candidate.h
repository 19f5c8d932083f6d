// Runs quantize_linear and dequantize_linear on a backend's elementwise engine.
#pragma once

#include "phi/kernels/common/elementwise/iteration_space.h"

namespace phi::inline v1 {

/// The arguments are x, the scale and qmax.
inline constexpr Recipe kQuantizeRecipe = {
    .op = "quantize_linear", .constants = {"qmax"}, .read_masks = {0b111}};

struct QuantizeFactories {
  ElementwiseFactory ties_to_even;
  ElementwiseFactory ties_away;
  ElementwiseFactory dequantize;
  ElementwiseFactory cast;
};

void AddQuantizeCandidates(Registry& registry, Backend backend, const QuantizeFactories& factories);

}  // namespace phi::inline v1
