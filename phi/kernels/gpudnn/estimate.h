#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpudnn {

/// Of the first engine that cuDNN's heuristics name, which tell no time themselves.
/// `slowdown` is the engine's SlowdownOf.
double EngineSeconds(const ConvProblem& problem, bool allow_tf32, double slowdown);

}  // namespace phi::inline v1::gpudnn
