// Sums and means down the columns of matrices, such as a global pooling with the channels last.
//
// It is one short launch with 32-bit indices, where the reduction engine may take two. A block, or
// a cluster, takes a few vectors of columns whole.
#pragma once

#include <optional>

#include "phi/kernels/common/reduce/reduction.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

class ColumnSums {
 public:
  struct Params {
    /// The vectors of columns in one matrix, and in all.
    Divisor matrix_vecs;
    int vecs;
    int rows;
    int matrix_stride;
    int row_stride;
    int out_matrix_stride;
    int out_column_stride;
    /// The vectors that a block takes side by side.
    int side_log2;
    int cluster_log2;
    double divisor;
    bool gives_floats;
    const void* x;
    void* out;
  };

  /// Nothing if the reduction is of another kind, or its columns are too short, or too few and
  /// long.
  static std::optional<ColumnSums> Of(const Reduction& reduction);

  /// `x` is aligned to a vector.
  void Run(Stream stream, const void* x, void* out) const;

 private:
  ColumnSums(const Params& params, const Launch<Params>& launch)
      : params_(params), launch_(launch) {}

  Params params_;
  Launch<Params> launch_;
};

}  // namespace phi::inline v1::gpu
