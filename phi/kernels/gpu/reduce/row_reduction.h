// Sums, means and extremes along the rows of a matrix, such as a global pooling with the channels
// first.
//
// Its threads start and end in a fraction of the reduction engine's time, and load whole vecs
// whatever the rows' length and alignment.
#pragma once

#include <optional>

#include "phi/kernels/common/reduce/reduction.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class RowReduction {
 public:
  struct Params {
    int rows;
    int columns;
    int row_stride;
    int out_stride;
    /// The lanes that share a row.
    int lanes_log2;
    double divisor;
    bool gives_floats;
    const void* x;
    void* out;
  };

  /// Nothing if the reduction is of another kind, or its rows are too few and long.
  static std::optional<RowReduction> Of(const Reduction& reduction);

  void Run(Stream stream, const void* x, void* out) const;

 private:
  RowReduction(const Params& params, const Launch<Params>& launch)
      : params_(params), launch_(launch) {}

  Params params_;
  Launch<Params> launch_;
};

}  // namespace phi::inline v1::gpu
