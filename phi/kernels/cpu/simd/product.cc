#include "phi/kernels/cpu/simd/product.h"

namespace phi::inline v1::cpu {
namespace {

constexpr std::int64_t kLineBytes = 64;

// An address, and not a pointer: it may run past the end of its buffer, which a prefetch allows.
struct Prefetch {
  std::uintptr_t next;
  std::int64_t step;
};

template <class Real, int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTile(const Product<Real>& product, const Site* sites,
                                    const Real* panel, Real* c, Prefetch& prefetch) {
  constexpr int kWidth = kLanesOf<Real>;
  VecOf<Real> sums[kRows][kVectors] = {};
  const Real* rows[kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) rows[row] = product.a + sites[row].source;
  const auto [a_step, b_step, prefetch_step] =
      std::tuple(product.a_step, product.panel_width, prefetch.step);
  std::uintptr_t upcoming = prefetch.next;

  for (const Segment& segment : product.segments) {
    const Real* b = panel + segment.b_row * b_step;
    const Real* const end = b + segment.length * b_step;
    std::int64_t term = segment.a;
    do {
      __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2);
      upcoming += prefetch_step;
      VecOf<Real> columns[kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) columns[i] = Load(b + i * kWidth);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const VecOf<Real> factor = Broadcast(rows[row][term]);
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i)
          sums[row][i] = MultiplyAdd(factor, columns[i], sums[row][i]);
      }
      term += a_step;
      b += b_step;
    } while (b != end);
  }

  prefetch.next = upcoming;
  const bool adds = product.adds_to_c;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    Real* to = c + sites[row].result;
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i)
      Store(to + i * kWidth, adds ? sums[row][i] + Load(to + i * kWidth) : sums[row][i]);
  }
}

template <class Real, int... kIndex>
constexpr auto TileFunctions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{
      MultiplyTile<Real, kIndex / kProductVectors + 1, kIndex % kProductVectors + 1>...};
}

}  // namespace

template <class Real>
void Multiply(const Product<Real>& product) {
  static constexpr auto kTiles =
      TileFunctions<Real>(std::make_integer_sequence<int, kProductRows * kProductVectors>{});
  std::int64_t rows_left = std::ssize(product.rows);
  if (rows_left == 0) return;
  Prefetch prefetch{std::bit_cast<std::uintptr_t>(product.a), 0};
  if (product.upcoming_bytes > 0) {
    std::int64_t steps = 0;
    for (const Segment& segment : product.segments) steps += segment.length;
    steps *= CeilDiv(rows_left, kProductRows) * CeilDiv(product.columns, product.panel_width);
    prefetch = {
        std::bit_cast<std::uintptr_t>(product.upcoming),
        std::min(kLineBytes, CeilDiv(product.upcoming_bytes, std::max<std::int64_t>(steps, 1)))};
  }
  for (const Site* sites = product.rows.data(); rows_left > 0;) {
    // A tile of one or two rows would wait on its own sums, so the last two tiles share evenly.
    const std::int64_t rows = rows_left <= kProductRows
                                  ? rows_left
                                  : std::min<std::int64_t>(kProductRows, (rows_left + 1) / 2);
    const Real* panel = product.b;
    for (std::int64_t column = 0; column < product.columns;
         column += product.panel_width, panel += product.panel_stride) {
      const std::int64_t vectors =
          CeilDiv(std::min(product.panel_width, product.columns - column), kLanesOf<Real>);
      kTiles[(rows - 1) * kProductVectors + vectors - 1](product, sites, panel, product.c + column,
                                                         prefetch);
    }
    sites += rows;
    rows_left -= rows;
  }
}

template void Multiply(const Product<float>&);
template void Multiply(const Product<double>&);

}  // namespace phi::inline v1::cpu
