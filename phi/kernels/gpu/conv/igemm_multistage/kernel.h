// A multistage implicit GEMM that reads every tensor where it lies, in any pass.
//
// Thread blocks gather tiles of both factors with cp.async, through a ring of stages. So unlike a
// kernel on TMA it takes either layout at any alignment, packs no filter, and is one launch. That
// wins on pointwise and small layers. It multiplies by wgmma, by TF32 or in true float32.
// A cluster shares a long sum (split-K), and adds its parts through distributed shared memory.
#pragma once

#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/conv/igemm_multistage/product.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu::multistage {

/// A tile of a factor is swizzled lines of so many bytes. A step sums as many terms as a line has.
inline constexpr int kLineBytes = 128;
inline constexpr int kMaxLead = 5;
/// The floats that follow each row of sums, so that rows start in different banks.
inline constexpr int kRowPadding = 8;

/// The arithmetic of float32 elements that may be rounded. Any other is named by its element type.
struct Tf32 {
  float element;
};
template <class Arithmetic>
using ElementOf = std::conditional_t<std::same_as<Arithmetic, Tf32>, float, Arithmetic>;

/// A thread block's part of the result.
struct Tile {
  int rows;
  int columns;
  int threads;
  /// The blocks that a multiprocessor has registers for.
  int resident;
};

template <class Arithmetic>
constexpr auto TilesOf() {
  if constexpr (sizeof(Arithmetic) == 2) {
    return std::array<Tile, 5>{{{64, 64, 128, 5},
                                {64, 128, 128, 4},
                                {128, 64, 128, 4},
                                {128, 128, 256, 2},
                                {128, 256, 256, 1}}};
  } else {
    return std::array<Tile, 5>{{{32, 128, 128, 4},
                                {128, 32, 128, 4},
                                {64, 64, 128, 4},
                                {64, 128, 128, 3},
                                {128, 64, 128, 3}}};
  }
}

/// Where one row or column of a tile goes.
struct Destination {
  Site result;
  std::uint32_t residual;
  std::uint32_t exists;
};

struct Params {
  Product product;
  /// A block's index has the digits [group][part][outer tile][inner tile][phase][rank in cluster].
  int cluster_log2;
  Divisor phases;
  Divisor inner_tiles;
  Divisor outer_tiles;
  Divisor parts;
  bool rows_are_inner;
  /// How many steps each block sums, and how far its copies run ahead of its products.
  int steps;
  int lead;

  /// Shared memory is the ring, whose place the sums then take, the destinations and the biases.
  int stage_bytes;
  int b_offset;
  int destinations_offset;

  /// Threads that share a row of the result, each with `product.result.width` columns.
  int lanes_log2;
  /// If not 0, the result is in parts of so many floats, for SplitK to add.
  int part_elements;
  Epilogue epilogue;
};

/// `tile` is a place in TilesOf. A 16-bit kernel fits no block unless it was compiled for sm_90a.
template <class Arithmetic>
KernelFunction<Params> FunctionOf(std::size_t tile, bool a_is_k_major, bool b_is_k_major);

}  // namespace phi::inline v1::gpu::multistage
