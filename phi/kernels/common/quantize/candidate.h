// Runs the ops that quantize and dequantize on a backend's elementwise engine.
#pragma once

#include "phi/kernels/common/elementwise/iteration_space.h"

namespace phi::inline v1 {

/// The arguments are x, the scale, and qmax or the zero point.
inline constexpr Recipe kQuantizeRecipe = {
    .op = "quantize_linear", .constants = {"qmax"}, .read_masks = {0b111}};

struct QuantizeFactories {
  ElementwiseFactory ties_to_even;
  ElementwiseFactory ties_away;
  ElementwiseFactory dequantize;
  ElementwiseFactory cast;
  ElementwiseFactory quantize_affine;
  ElementwiseFactory dequantize_affine;
};

void AddQuantizeCandidates(Registry& registry, Backend backend, const QuantizeFactories& factories);

}  // namespace phi::inline v1
