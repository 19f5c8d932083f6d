// A strided 2-D copy, which transposes in small squares when the two layouts disagree.
#include "phi/kernels/cpu/copy/copy_tile.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace phi::inline v1::cpu {
namespace {

// Interleaving the two halves of a square's rows, log2(side) times, transposes it.
template <class T>
struct Square {
  static constexpr int kSide = 16 / sizeof(T);
  using Row [[gnu::vector_size(16)]] = T;

  template <int kFrom, int... kLane>
  static Row Interleave(Row a, Row b, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kFrom + kLane / 2 + kLane % 2 * kSide)...);
  }

  static void Transpose(const std::byte* from, std::int64_t from_stride, std::byte* to,
                        std::int64_t to_stride) {
    constexpr auto kLanes = std::make_integer_sequence<int, kSide>{};
    Row rows[kSide];
    for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Row));
    for (int round = 1; round < kSide; round *= 2) {
      Row next[kSide];
      for (int i = 0; i < kSide / 2; ++i) {
        next[2 * i] = Interleave<0>(rows[i], rows[i + kSide / 2], kLanes);
        next[2 * i + 1] = Interleave<kSide / 2>(rows[i], rows[i + kSide / 2], kLanes);
      }
      for (int i = 0; i < kSide; ++i) rows[i] = next[i];
    }
    for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_stride, &rows[i], sizeof(Row));
  }
};

template <class T>
class TileCopier {
 public:
  TileCopier(TileView from, TileView to) : from_(from), to_(to) {}

  void Copy(std::int64_t rows, std::int64_t cols) const {
    if (to_.col_stride == 1 && from_.col_stride == 1) {
      for (std::int64_t row = 0; row < rows; ++row)
        std::memcpy(At(to_, row, 0), At(from_, row, 0), cols * kSize);
    } else if (to_.col_stride == 1 && from_.col_stride == 0) {
      for (std::int64_t row = 0; row < rows; ++row) Fill(At(to_, row, 0), At(from_, row, 0), cols);
    } else if (to_.col_stride == 1 && from_.row_stride == 1) {
      Transpose(rows, cols);
    } else if (to_.row_stride == 1 && from_.col_stride == 1) {
      TileCopier({from_.data, 1, from_.row_stride}, {to_.data, to_.col_stride, 1})
          .Transpose(cols, rows);
    } else {
      OneByOne(0, rows, 0, cols);
    }
  }

 private:
  static constexpr std::int64_t kSize = sizeof(T);

  static std::byte* At(TileView view, std::int64_t row, std::int64_t col) {
    return view.data + (row * view.row_stride + col * view.col_stride) * kSize;
  }

  static void Fill(std::byte* to, const std::byte* from, std::int64_t count) {
    constexpr std::int64_t kRun = 16 / kSize;
    T value;
    std::memcpy(&value, from, kSize);
    if (count < kRun) {
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * kSize, &value, kSize);
      return;
    }
    std::array<T, kRun> run;
    run.fill(value);
    for (std::int64_t i = 0; i < count - kRun; i += kRun)
      std::memcpy(to + i * kSize, &run, sizeof(run));
    std::memcpy(to + (count - kRun) * kSize, &run, sizeof(run));
  }

  void OneByOne(std::int64_t first_row, std::int64_t rows, std::int64_t first_col,
                std::int64_t cols) const {
    const TileView from = from_;
    const TileView to = to_;
    for (std::int64_t row = first_row; row < rows; ++row) {
      for (std::int64_t col = first_col; col < cols; ++col)
        std::memcpy(At(to, row, col), At(from, row, col), kSize);
    }
  }

  void Transpose(std::int64_t rows, std::int64_t cols) const {
    if constexpr (kSize > 8) {
      OneByOne(0, rows, 0, cols);
    } else {
      constexpr std::int64_t kSide = Square<T>::kSide;
      const TileView from = from_;
      const TileView to = to_;
      const std::int64_t whole_rows = rows / kSide * kSide;
      const std::int64_t whole_cols = cols / kSide * kSide;
      for (std::int64_t col = 0; col < whole_cols; col += kSide) {
        for (std::int64_t row = 0; row < whole_rows; row += kSide) {
          // The source's runs are too short for the hardware to see them coming.
          __builtin_prefetch(At(from, row / (4 * kSide) * 4 * kSide,
                                col + 2 * kSide + row / kSide % 4 * kSide / 4));
          Square<T>::Transpose(At(from, row, col), from.col_stride * kSize, At(to, row, col),
                               to.row_stride * kSize);
        }
      }
      OneByOne(0, whole_rows, whole_cols, cols);
      OneByOne(whole_rows, rows, 0, cols);
    }
  }

  TileView from_;
  TileView to_;
};

}  // namespace

void CopyTile(int element_size, TileView from, TileView to, std::int64_t rows, std::int64_t cols) {
  switch (element_size) {
    case 1:
      return TileCopier<std::uint8_t>(from, to).Copy(rows, cols);
    case 2:
      return TileCopier<std::uint16_t>(from, to).Copy(rows, cols);
    case 4:
      return TileCopier<std::uint32_t>(from, to).Copy(rows, cols);
    case 8:
      return TileCopier<std::uint64_t>(from, to).Copy(rows, cols);
    default:
      return TileCopier<std::array<std::uint64_t, 2>>(from, to).Copy(rows, cols);
  }
}

}  // namespace phi::inline v1::cpu
