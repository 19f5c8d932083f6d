// Copying a 2-D block of elements between any two layouts.
#pragma once

#include <cstddef>
#include <cstdint>

namespace phi::inline v1::cpu {

/// Strides are in elements.
struct TileView {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t col_stride;
};

void CopyTile(int element_size, TileView from, TileView to, std::int64_t rows, std::int64_t cols);

}  // namespace phi::inline v1::cpu
