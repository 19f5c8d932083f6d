// Cuts an elementwise op into launches, and orders each one's elements for its warps.
#pragma once

#include "phi/kernels/gpu/elementwise/indexing.h"

namespace phi::inline v1::gpu {

/// A box within the iteration space, whose indices and offsets fit in 32 bits.
struct Piece {
  Piece Slice(int dim, std::int64_t begin, std::int64_t end) const;
  /// If each thread takes `width` consecutive elements.
  DeviceOperand<std::uint32_t>::Mode ModeOf(int operand, int width) const;

  std::vector<SpaceDim> dims;
  std::array<std::int64_t, kSpaceOperands> offsets = {};
  /// Whether a warp's lanes had better take turns at its elements.
  bool interleaves = false;
};

/// For threads that take `width` elements each.
std::vector<Piece> CutIntoPieces(const IterationSpace& space, int width);

}  // namespace phi::inline v1::gpu
