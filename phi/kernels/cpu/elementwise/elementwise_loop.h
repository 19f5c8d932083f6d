// One walk over an iteration space, in tiles of rows (dim 1) by columns (dim 0).
//
// An operand that is contiguous or constant along what a loop call covers is used where it lies.
// Any other goes through a packed buffer, which is kept for as long as its source stays the same.
#pragma once

#include <array>
#include <vector>

#include "phi/kernels/common/elementwise/iteration_space.h"
#include "phi/kernels/cpu/elementwise/inner_loop.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

/// Where the sums of a broadcast gradient build up, always in double precision.
enum class Summation : std::uint8_t {
  kNone,
  /// On the stack: tiles that add to the same elements come one after another. One output at most.
  kPerTile,
  /// In the workspace: each task has a whole copy of the output.
  kPerTask,
};

/// A Loop, or one that has state.
using BoundLoop = std::function<std::remove_pointer_t<Loop>>;

struct LoopOutput {
  int operand;
  BoundLoop loop;
  Summation summation;
};

class ElementwiseLoop {
 public:
  ElementwiseLoop(IterationSpace space, const std::vector<LoopOutput>& outputs,
                  AccumulateFunction accumulate, int threads);

  static std::int64_t PerTaskBytes(const IterationSpace& space, int operand, int threads);

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  void Run(const KernelArgs& args) const;

 private:
  class Walker;

  enum class Access : std::uint8_t { kDirect, kSplat, kBuffered };

  struct Lane {
    int operand = 0;
    Access access = Access::kDirect;
    /// The dtype that the loop sees, and its size.
    DType dtype = DType::kFloat32;
    int size = 0;
    std::int64_t buffer = 0;
  };

  struct Output : Lane {
    BoundLoop loop = nullptr;
    Summation summation = Summation::kNone;
    /// Where its sums start, in the arena or the workspace, and their strides over the space.
    std::int64_t sums = 0;
    std::array<std::int64_t, kMaxRank> sum_strides = {};
  };

  Lane MakeLane(int operand) const;
  void AddOutputs(std::vector<LoopOutput> outputs);
  void ShapeTiles(bool transposed);
  void OrderTiles();
  void LayOutBuffers();
  void StorePerTaskSums(const Output& output, const KernelArgs& args) const;

  IterationSpace space_;
  AccumulateFunction accumulate_;
  std::vector<Lane> inputs_;
  /// At most the last is direct, so that an output that is also an input is written last.
  std::vector<Output> outputs_;
  /// A loop call covers a whole tile, not a row.
  bool flat_ = false;
  bool streaming_ = false;
  /// For each dim: a tile's extent and the number of tiles.
  std::array<std::int64_t, kMaxRank> extents_ = {};
  std::array<std::int64_t, kMaxRank> tile_counts_ = {};
  /// The dims with several tiles, fastest first.
  std::vector<int> order_;
  /// A group of tiles is the least that a task takes.
  std::int64_t groups_ = 1;
  std::int64_t tiles_per_group_ = 1;
  int tasks_ = 1;
  std::size_t workspace_bytes_ = 0;
};

/// The size of a task's buffers, which lie on its stack.
inline constexpr std::int64_t kArenaBytes = std::int64_t{64} << 10;

/// The size of the double-precision sum of `dtype`.
constexpr int SumSize(DType dtype) { return KindOf(dtype) == DTypeKind::kComplex ? 16 : 8; }

}  // namespace phi::inline v1::cpu
