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

template <class T>
TileView TileAt(const T* data, std::int64_t row_stride, std::int64_t col_stride = 1) {
  return {reinterpret_cast<std::byte*>(const_cast<T*>(data)), row_stride, col_stride};
}

}  // namespace phi::inline v1::cpu
