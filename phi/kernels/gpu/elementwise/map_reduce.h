// An elementwise op with several outputs, which may be summed over broadcast dims in the same pass.
//
// The space is seen as layers x rows x columns, where the columns are its innermost dim. A thread
// keeps its few columns and walks down a strip of rows. An output is stored element by element, or
// summed across a warp's columns, down the strip, or both. Sums that this leaves incomplete go to
// the workspace, and further launches add them up. There are no atomics, so results repeat.
#pragma once

#include <memory>

#include "phi/kernels/gpu/elementwise/indexing.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

inline constexpr int kMapReduceThreads = 256;

/// The rows that a thread of the regular kernel loads at once.
inline constexpr int kMapReduceBatch = 4;

struct MapReduceOperand : DeviceOperand<std::uint64_t> {
  /// The base class indexes rows, counted through all layers; or strips, if it sums rows.
  std::int64_t col_stride;
  /// For the regular kernel.
  int row_stride;
  bool sums_rows;
  bool sums_cols;
};

struct MapReduceParams {
  std::int64_t cols;
  std::int64_t rows;
  std::int64_t layers;
  std::int64_t strip_rows;
  Divisor col_blocks;
  Divisor strips;
  /// A block's threads along columns and along rows, as powers of two. The rest go to layers.
  int col_bits;
  int row_bits;
  MapReduceOperand operands[kSpaceOperands];
  IndexTerm<std::uint64_t> terms[kSpaceOperands * kMaxRank];
};

struct MapReduceFunction {
  KernelFunction<MapReduceParams> function;
  /// Columns a thread.
  int width;
  /// Optional. It takes whole vectors, rows that are one dim, and one dtype apart from its sums'.
  KernelFunction<MapReduceParams> regular = nullptr;
  DType regular_dtype = DType::kFloat32;
};

/// The function that sums argument 0, of a dtype that is computed in, into output 0.
MapReduceFunction SumFunction(DType dtype);

std::shared_ptr<const Kernel> MakeMapReduceKernel(const IterationSpace& space, const Recipe& recipe,
                                                  MapReduceFunction function,
                                                  std::size_t workspace_limit);

}  // namespace phi::inline v1::gpu
