// An int8 implicit GEMM whose warps load their mma.sync fragments straight from global memory.
//
// With no ring to fill and no barrier in its loop, it suits thin layers and small ones. L1 serves
// the windows' overlap and the weights, which are packed in the order of the fragments. Narrow
// groups are joined into one item, whose weights are block diagonal.
#pragma once

#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu::int8_direct {

/// A warp's tile is made of squares of so many rows and columns.
inline constexpr int kSquareRows = 16;
inline constexpr int kSquareColumns = 32;
/// In a step, each lane of a quad has a vec of a row's terms.
inline constexpr int kStepTerms = 4 * kVecBytes;
inline constexpr int kStepBytes = kStepTerms * kSquareColumns;
inline constexpr int kMaxWarps = 8;

/// How a lane gets a piece, which is some channels of one tap.
enum class Access : std::uint8_t {
  /// 16 neighbours that make a vec.
  kAligned,
  /// 16 neighbours, out of two vecs.
  kShifted,
  /// Up to 4 with any stride, one by one.
  kBytes,
};

PHI_INLINE constexpr int PieceTermsOf(Access access) {
  return access == Access::kBytes ? 4 : kVecBytes;
}

/// An item's terms and columns, as the packed weights have them.
struct Packing {
  struct Piece {
    int channel;
    int tap_x;
    int tap_y;
  };

#ifdef __CUDACC__
  __device__ __forceinline__ Piece PieceAt(int index) const {
    const int channel = tap_pieces.Split(index) * piece_terms;
    const int tap_x = filter_width.Split(index);
    return {channel, tap_x, index};
  }
#endif

  /// The last item may join fewer groups.
  PHI_INLINE int ColumnsOf(int item) const { return item + 1 < items ? columns : last_columns; }

  /// Of [items, squares, steps, 4 fragments, lanes] vecs. After the weights come their sums for
  /// each column, and if they have zero points, a one in the place of each weight.
  PHI_INLINE std::int64_t weight_bytes() const {
    return std::int64_t{items} * squares * steps * kStepBytes;
  }
  PHI_INLINE std::int64_t ones_offset() const {
    return weight_bytes() + std::int64_t{items} * squares * kSquareColumns * sizeof(std::int32_t);
  }

  int items;
  /// Those that an item joins.
  int groups;
  int channels;
  int columns;
  int last_columns;
  int squares;
  int piece_terms;
  int pieces;
  int steps;
  Divisor tap_pieces;
  Divisor filter_width;
};

struct PackParams {
  Contraction problem;
  Packing packing;
  Divisor group_channels;
  Divisor group_columns;
  const void* b;
  void* packed;
};

struct Params {
  /// In elements. Those of a count the strides of the windows.
  struct Steps {
    int a;
    int c;
    int row_scale;
  };
  struct Axis {
    int size;
    int stride;
    int dilation;
    int padding;
    /// From one tap to the next in a.
    int tap_step;
  };

  Packing packing;
  int rows;
  Divisor width;
  Divisor height;
  Divisor column_tiles;
  Divisor items;
  /// So many warps share a tile, and take turns at its steps.
  int slices_log2;
  /// The tiles that a warp takes, one after another. It is 1 if there are slices.
  int turns;
  /// Of shared memory.
  int warp_bytes;
  Axis axes[kWindowAxes];
  /// Along the width, the height and the images.
  Steps row_steps[3];
  Steps item_step;
  int item_channels;
  int channel_step;
  int column_step;
  /// Of a: where the first window starts, and the end of its last element.
  int origin;
  int end;
  /// The columns of every eight lie side by side, at an aligned place.
  bool stores_vectors;
  /// Its b is the packed weights.
  ContractionData data;
  Contraction problem;
};

/// In squares.
struct TileShape {
  int down;
  int across;
};
inline constexpr std::array<TileShape, 3> kTileShapes = {{{1, 1}, {2, 1}, {2, 2}}};

/// Of a thread: the fewest with which its loop does not spill.
PHI_INLINE constexpr int RegistersOf(TileShape tile, Access access, bool is_windowed) {
  if (tile.across > 1) return is_windowed ? 168 : 128;
  return tile.down > 1 && (is_windowed || access != Access::kAligned) ? 128 : 96;
}

KernelFunction<Params> FunctionFor(const TileShape& tile, Access access, bool is_windowed);
/// A block has so much for each of its warps.
int WarpBytes(const TileShape& tile, int slices);

Launch<PackParams> PackingLaunch(const Packing& packing);

}  // namespace phi::inline v1::gpu::int8_direct
