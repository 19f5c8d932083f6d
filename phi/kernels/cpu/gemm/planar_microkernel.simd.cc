#include "phi/kernels/cpu/gemm/planar_microkernel.h"

namespace phi::inline v1::cpu {
namespace {

// Holds whichever factors are fewer, and goes through the others.
template <int kRows, int kVectors>
PHI_INLINE void AddTerm(const float* const (&rows)[kRows], std::int64_t weight, const float* pixels,
                        Vec (&sums)[kRows][kVectors]) {
  constexpr bool kHoldsWeights = kRows < kVectors;
  constexpr int kHeld = std::min(kRows, kVectors);
  const auto broadcast = [&](int row) { return Broadcast(rows[row][weight]); };
  const auto load = [&](int i) {
    return kRows > 1 ? LoadOnce(pixels + i * kLanes) : Load(pixels + i * kLanes);
  };
  Vec held[kHeld];
#pragma GCC unroll 8
  for (int i = 0; i < kHeld; ++i) held[i] = kHoldsWeights ? broadcast(i) : load(i);
#pragma GCC unroll 8
  for (int j = 0; j < kRows * kVectors / kHeld; ++j) {
    const Vec other = kHoldsWeights ? load(j) : broadcast(j);
#pragma GCC unroll 8
    for (int i = 0; i < kHeld; ++i) {
      Vec& sum = kHoldsWeights ? sums[i][j] : sums[j][i];
      sum = MultiplyAdd(held[i], other, sum);
    }
  }
}

// For a tile whose last vector is short.
[[gnu::noinline]] void StorePart(const PlanarProduct& product, const Vec* sums,
                                 std::int64_t first_row, std::int64_t rows,
                                 std::int64_t first_column) {
  for (std::int64_t row = first_row; row < first_row + rows; ++row) {
    for (std::int64_t column = first_column; column < product.columns; column += kLanes) {
      const std::int64_t offset = row * product.pitch + column;
      Vec sum = *sums++;
      if (product.addend != nullptr)
        sum += LoadFirst(product.addend + offset, product.columns - column);
      if (product.bias != nullptr) sum += product.bias[row];
      StoreFirst(product.result + offset, product.activate(sum), product.columns - column);
    }
  }
}

// `count` tiles, side by side.
template <int kRows, int kVectors>
void MultiplyTiles(const PlanarProduct& product, std::int64_t first_row, std::int64_t column,
                   std::int64_t count) {
  const float* rows[kRows];
  Unroll<kRows>(
      [&](auto row) { rows[row] = product.weights + (first_row + row) * product.weight_pitch; });
  for (; count > 0; --count, column += kVectors * kLanes) {
    Vec sums[kRows][kVectors] = {};
    const float* const pixels = product.pixels + column;
    for (const Term& term : product.terms) AddTerm(rows, term.weight, pixels + term.pixels, sums);

    const std::int64_t pitch = product.pitch;
    const auto for_each = [&](const auto& visit) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
        for (int i = 0; i < kVectors; ++i) visit(sums[row][i], row, row * pitch + i * kLanes, i);
      }
    };
    if (column + kVectors * kLanes > product.columns) {
      Vec spilled[kRows * kVectors];
      for_each([&](Vec sum, int row, std::int64_t, int i) { spilled[row * kVectors + i] = sum; });
      return StorePart(product, spilled, first_row, kRows, column);
    }
    const std::int64_t corner = first_row * pitch + column;
    if (const float* const addend = product.addend)
      for_each([&](Vec& sum, int, std::int64_t at, int) { sum += Load(addend + corner + at); });
    if (const float* const bias = product.bias)
      for_each([&](Vec& sum, int row, std::int64_t, int) { sum += bias[first_row + row]; });
    if (const QuickActivation activate = product.activate; activate.is_active())
      for_each([&](Vec& sum, int, std::int64_t, int) { sum = activate(sum); });
    float* const result = product.result + corner;
    for_each([&](Vec sum, int, std::int64_t at, int) { Store(result + at, sum); });
  }
}

template <int... kIndex>
constexpr auto TileFunctions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{MultiplyTiles<kIndex / 8 + 1,
                                  std::min<int>(kIndex % 8 + 1, PlanarVectors(kIndex / 8 + 1))>...};
}

}  // namespace

void Multiply(const PlanarProduct& product) {
  static constexpr auto kTiles =
      TileFunctions(std::make_integer_sequence<int, kMicrokernelRows * 8>{});
  const std::int64_t vectors = CeilDiv(product.columns, kLanes);
  for (std::int64_t row = 0, rows = 0; row < product.rows; row += rows) {
    // A tile of one or two rows would wait on its own sums, so the last two share evenly.
    const std::int64_t left = product.rows - row;
    rows =
        left <= kMicrokernelRows ? left : std::min<std::int64_t>(kMicrokernelRows, (left + 1) / 2);
    const std::int64_t width = PlanarVectors(rows);
    const auto* const tiles = &kTiles[(rows - 1) * 8];
    if (vectors >= width) tiles[width - 1](product, row, 0, vectors / width);
    if (const std::int64_t rest = vectors % width; rest > 0)
      tiles[rest - 1](product, row, (vectors - rest) * kLanes, 1);
  }
}

double PlanarProductCycles(std::int64_t rows, std::int64_t columns, double terms) {
  const std::int64_t tiles = CeilDiv(rows, kMicrokernelRows);
  const std::int64_t height = CeilDiv(rows, tiles);
  const std::int64_t width = PlanarVectors(height);
  const std::int64_t vectors = CeilDiv(columns, kLanes);
  return Times(rows) / Times(height) *
         (Times(vectors / width) * TileCycles(height, width, terms) +
          (vectors % width > 0 ? TileCycles(height, vectors % width, terms) : 0));
}

}  // namespace phi::inline v1::cpu
