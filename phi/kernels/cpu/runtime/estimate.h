// Estimates of a kernel's time, by which one is chosen. They count a core's cycles.
//
// The model is a core that starts two multiply-adds and two loads each cycle, and waits four cycles
// for a sum. Only the ratios between kernels matter, and those vary little between processors.
#pragma once

#include <algorithm>

#include "phi/core/arithmetic.h"
#include "phi/core/kernel.h"

namespace phi::inline v1::cpu {

/// Of a register tile, with its call and its stores.
constexpr double TileCycles(std::int64_t rows, std::int64_t vectors, double terms) {
  return terms * std::max({Times(rows, vectors, 0.5), Times(rows + vectors + 1, 0.5), 4.0}) +
         Times(rows, vectors) + 20;
}

/// What it adds to write so many bytes once and read them back, if they overflow a core's cache.
double FarCycles(std::int64_t bytes);

/// `cycles` are shared between `tasks` as `items` equal parts, and `packing_cycles` evenly.
Estimate EstimateOf(double cycles, std::int64_t items, int tasks, double packing_cycles = 0);

}  // namespace phi::inline v1::cpu
