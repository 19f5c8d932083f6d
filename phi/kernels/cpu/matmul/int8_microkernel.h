// The register-blocked product of some windows of a patch and one panel of bytes.
#pragma once

#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/matmul/int8_kernel.h"

namespace phi::inline v1::cpu {

/// Three instructions for four terms, where Pairs takes four. A pair of products saturates if its
/// weights add up to more than 128, which few trained ones do. SplitRows keeps those apart.
struct SaturatingQuads {
  using Term = std::int8_t;
  static constexpr bool kTakesUnsignedA = true;

  template <class A>
  PHI_INLINE static void MultiplyAdd(A a, BitVec b, BitVec& sum) {
    isa::MultiplyAddSaturatingQuads(BitVec{} + a, b, sum);
  }
};

/// A panel's row that could saturate keeps the first weight of each pair, and a further row gets
/// the second. The panel then has its sums, its own rows, the further ones, their count, and the
/// number of the row that each came from.
struct SplitRows {
  std::int64_t panel_words() const { return list() + RoundUp(1 + capacity, width); }
  std::span<const Word> RowsOf(const Word* panel) const {
    return {panel + list() + 1, panel[list()]};
  }

  std::int64_t Count(const Word* panel) const {
    std::int64_t count = 0;
    for (std::int64_t row = 1; row <= rows; ++row)
      count += MaySaturate(panel + row * width) ? 1 : 0;
    return count;
  }

  void Split(Word* panel) const {
    Word count = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      Word* own = panel + (1 + row) * width;
      if (!MaySaturate(own)) continue;
      Word* further = panel + (1 + rows + count) * width;
      for (std::int64_t i = 0; i < width; ++i) {
        further[i] = own[i] & 0xff00ff00;
        own[i] &= 0x00ff00ff;
      }
      panel[list() + ++count] = row;
    }
    panel[list()] = count;
  }

  std::int64_t rows = 0;
  std::int64_t width = 0;
  /// The most further rows of any panel.
  std::int64_t capacity = 0;

 private:
  std::int64_t list() const { return (1 + rows + capacity) * width; }

  // Weights of opposite signs are always safe, and their sum is small too.
  bool MaySaturate(const Word* row) const {
    const auto* weights = reinterpret_cast<const std::int8_t*>(row);
    int largest = 0;
    for (std::int64_t i = 0; i < 2 * width; ++i)
      largest = std::max(largest, std::abs(weights[2 * i] + weights[2 * i + 1]));
    return largest > 128;
  }
};

/// Of a vector of Pairs: two instructions, on a core that starts about three each cycle.
inline constexpr double kPairCycles = 0.7;

struct Tile {
  const Word* patch;
  /// The words of a pixel.
  std::int64_t pitch;
  const BoxRow* rows;
  std::span<const Segment> runs;
  const Word* panel;
  std::int64_t panel_width;
  /// Rows are a panel's width apart.
  Word* sums;
  /// Each step fetches a line from here on.
  const Word* upcoming;
  /// Of SaturatingQuads: the rows that were split, and the word of a window that each row meets.
  std::span<const Word> split_rows = {};
  const std::int64_t* word_of_row = nullptr;
};

template <class Arithmetic, int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTile(const Tile& tile) {
  const Word* rows[kRows];
  BitVec sums[kRows * kVectors];
  Unroll<kRows>([&](int row) { rows[row] = tile.patch + tile.rows[row].pixel * tile.pitch; });
  Unroll<kRows * kVectors>([&](int i) { sums[i] = BitVec{}; });
  const std::int64_t width = tile.panel_width;
  const Word* panel = tile.panel;
  const auto step = [&](std::int64_t word) __attribute__((always_inline)) {
    panel += width;
    BitVec columns[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) columns[i] = LoadBits<BitVec>(panel + i * kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const auto terms = LoadBits<Word>(rows[row] + word);
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i)
        Arithmetic::MultiplyAdd(terms, columns[i], sums[row * kVectors + i]);
    }
  };
  const Word* upcoming = tile.upcoming;
  for (const Segment& run : tile.runs) {
    std::int64_t word = run.a;
    const std::int64_t end = run.a + run.length;
    do {
      __builtin_prefetch(std::exchange(upcoming, upcoming + 64 / sizeof(Word)), 0, 2);
      step(word);
    } while (++word != end);
  }
  if constexpr (std::same_as<Arithmetic, SaturatingQuads>) {
    for (const Word row : tile.split_rows) step(tile.word_of_row[row]);
  }
  Word* const to = tile.sums;
  Unroll<kRows * kVectors>([&](int i) __attribute__((always_inline)) {
    StoreBits(to + i / kVectors * width + i % kVectors * kLanes, sums[i]);
  });
}

/// As many of `rows` as a tile takes.
template <class Arithmetic>
PHI_INLINE void MultiplyTileOf(const Tile& tile, std::int64_t rows, std::int64_t columns) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{MultiplyTile<Arithmetic, kIndex / kMicrokernelVectors + 1,
                                   kIndex % kMicrokernelVectors + 1>...};
  }
  (std::make_integer_sequence<int, kMicrokernelRows * kMicrokernelVectors>{});
  kTiles[(std::min<std::int64_t>(rows, kMicrokernelRows) - 1) * kMicrokernelVectors +
         CeilDiv(columns, kLanes) - 1](tile);
}

}  // namespace phi::inline v1::cpu
