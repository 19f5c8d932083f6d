// How much work a core, and a task, should be given.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::cpu {

/// The bytes of a core's own cache.
std::int64_t CoreCacheBytes();

/// How many tasks so many multiplications, and elements read or written, are worth.
int TasksFor(double products, double moves, int threads);
int TasksFor(const ConvProblem& problem, int threads);

/// Whether the result is so far past the cores' caches that it should be written around them. That
/// saves reading each line before it is overwritten.
bool IsWorthStreaming(const ConvProblem& problem, int tasks);

/// Whether equal `items` keep `tasks` about equally busy.
bool SharesEvenly(std::int64_t items, int tasks);

}  // namespace phi::inline v1::cpu
