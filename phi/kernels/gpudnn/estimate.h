#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpudnn {

/// Of the first engine that cuDNN's heuristics name, which tell no time themselves.
double EngineSeconds(const ConvProblem& problem, bool allow_tf32);

}  // namespace phi::inline v1::gpudnn
