// How long cuBLASLt's kernels take.
#pragma once

#include <array>

#include "phi/kernels/gpu/runtime/cublaslt.h"

namespace phi::inline v1::gpu {

/// Of the algorithm that the library proposes first, whichever that is.
double LibrarySeconds(const GemmProblem& problem, bool allow_tf32);

/// Each pair is of rows and columns.
struct GemmTiling {
  std::array<int, 2> tile;
  /// In tiles.
  std::array<int, 2> cluster;
  /// The blocks that share a sum.
  int splits;
};

/// Whether it is a product of aligned 16-bit matrices on Hopper, for which TiledSeconds holds.
bool HasTiledEstimate(const GemmProblem& problem);
/// Of a product whose result is column-major.
double TiledSeconds(const GemmProblem& problem, const GemmTiling& tiling);

}  // namespace phi::inline v1::gpu
