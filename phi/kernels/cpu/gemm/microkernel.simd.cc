// The GEMM microkernel: six rows by a few vectors of sums, held in registers over all the terms.
#include "phi/kernels/cpu/gemm/microkernel.h"

#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu {
namespace {

// The rows of a tile that is one vector wide.
constexpr int kThinRows = kRegisters / 2;

template <Terms kKind, class Real>
PHI_INLINE void AddProducts(Real a, VecOf<Real> b, VecOf<Real>& sum) {
  if constexpr (kKind == Terms::kBFloat16Pairs) {
    isa::MultiplyAddBFloat16Pairs(Broadcast(a), b, sum);
  } else if constexpr (std::same_as<Real, float>) {
    isa::MultiplyAddScalar(a, b, sum);
  } else {
    sum = MultiplyAdd(Broadcast(a), b, sum);
  }
}

// StoreTile, for the last columns if they end within a vector.
template <class Real, int kVectors>
[[gnu::noinline]] void StoreLastColumns(const GemmArgs<Real>& product, std::span<const Site> sites,
                                        std::int64_t column, const VecOf<Real>* sums) {
  constexpr int kWidth = kLanesOf<Real>;
  const Real* const addend = product.adds_to_c ? product.c : product.residual;
  const auto [c, bias, row_bias, activate] =
      std::tuple(product.c, product.bias, product.row_bias, product.activate);
  const std::int64_t last = product.columns - column - (kVectors - 1) * kWidth;
  for (const Site& site : sites) {
    const std::int64_t start = site.result + column;
    Unroll<kVectors>([&](auto i) __attribute__((always_inline)) {
      const std::int64_t count = i + 1 < kVectors ? kWidth : last;
      VecOf<Real> sum = *sums++;
      if (addend != nullptr) sum += LoadFirst(addend + start + i * kWidth, count);
      if (bias != nullptr) sum += LoadFirst(bias + column + i * kWidth, count);
      if (row_bias != nullptr) sum += row_bias[&site - product.rows.data()];
      StoreFirst(c + start + i * kWidth, activate(sum), count);
    });
  }
}

template <class Real, int kRows, int kVectors>
PHI_INLINE void StoreTile(const GemmArgs<Real>& product, const Site* sites, Real* c,
                          VecOf<Real> (&sums)[kRows][kVectors]) {
  using V = VecOf<Real>;
  const auto for_each = [&](const auto& visit) __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
      const std::int64_t start = sites[row].result;
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) visit(sums[row][i], start, i * kLanesOf<Real>);
    }
  };
  const std::int64_t column = c - product.c;
  if (product.ends_exactly && product.columns < column + kVectors * kLanesOf<Real>) {
    V copies[kRows * kVectors];  // Passing the sums themselves would keep them out of registers.
    Unroll<kRows * kVectors>([&](auto i) { copies[i] = sums[i / kVectors][i % kVectors]; });
    return StoreLastColumns<Real, kVectors>(product, {sites, kRows}, column, copies);
  }
  if (const Real* const addend = product.adds_to_c ? product.c : product.residual)
    for_each([&](V& sum, std::int64_t row, int i) { sum += Load(addend + column + row + i); });
  if (const Real* const bias = product.bias)
    for_each([&](V& sum, std::int64_t, int i) { sum += Load(bias + column + i); });
  if (const Real* const bias = product.row_bias) {
    const std::int64_t first = sites - product.rows.data();
    Unroll<kRows * kVectors>(
        [&](auto i) { sums[i / kVectors][i % kVectors] += bias[first + i / kVectors]; });
  }
  if (const QuickActivation activate = product.activate; activate.is_active())
    for_each([&](V& sum, std::int64_t, int) { sum = activate(sum); });
  if constexpr (std::same_as<Real, float>) {
    if (product.streams)
      return for_each([&](V sum, std::int64_t row, int i) { Stream(c + row + i, sum); });
  }
  for_each([&](V sum, std::int64_t row, int i) { Store(c + row + i, sum); });
}

// StoreTile, for a product that rounds.
template <int kRows, int kVectors>
PHI_INLINE void RoundTile(const GemmArgs<float>& product, const Site* sites, std::int64_t column,
                          Vec (&sums)[kRows][kVectors]) {
  const std::int64_t count = product.columns - column;
  const auto for_each = [&](const auto& visit) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) visit(sums[row][i], row, i * kLanes);
    }
  };
  const auto halves = [&](const float* data) {
    return reinterpret_cast<const BFloat16*>(data) + column;
  };
  if (product.residual != nullptr) {
    const BFloat16* const residual = halves(product.residual);
    for_each([&](Vec & sum, int row, int i) __attribute__((always_inline)) {
      sum += LoadFirst(residual + sites[row].result + i, count - i);
    });
  }
  if (product.bias != nullptr) {
    const BFloat16* const bias = halves(product.bias);
    for_each([&](Vec & sum, int, int i)
                 __attribute__((always_inline)) { sum += LoadFirst(bias + i, count - i); });
  }
  if (const float* const bias = product.row_bias)
    for_each([&](Vec& sum, int row, int) { sum += bias[sites + row - product.rows.data()]; });
  if (const QuickActivation activate = product.activate; activate.is_active())
    for_each([&](Vec& sum, int, int) { sum = activate(sum); });
  BFloat16* const c = reinterpret_cast<BFloat16*>(product.c) + column;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; i += 2) {
      const int last = std::min(i + 1, kVectors - 1);
      isa::StoreBFloat16s(c + sites[row].result + i * kLanes, sums[row][i], sums[row][last],
                          std::min<std::int64_t>(count, (last + 1) * kLanes) - i * kLanes);
    }
  }
}

// One vector of columns needs more rows than there are registers for their addresses, so it takes
// rows that are a constant apart.
template <class Real, int kRowStep>
[[gnu::noinline]] void MultiplyThinTile(const GemmArgs<Real>& product, const Site* sites) {
  VecOf<Real> sums[kThinRows][1] = {};
  for (const Segment& segment : product.segments) {
    const Real* a = product.a + sites->source + segment.a;
    const Real* b = product.b + segment.b_row * product.b_step;
    for (std::int64_t left = segment.length; left > 0;
         --left, a += product.a_step, b += product.b_step) {
      // A line serves so few products that the next tile's must already be in the first cache.
      __builtin_prefetch(b + kThinRows * product.b_step);
      __builtin_prefetch(kRowStep == 1 ? a + kThinRows * product.a_step
                                       : a + (kThinRows + left - 1) * kRowStep);
      const VecOf<Real> column = Load(b);
#pragma GCC unroll 16
      for (int row = 0; row < kThinRows; ++row)
        AddProducts<Terms::kReals>(a[row * kRowStep], column, sums[row][0]);
    }
  }
  StoreTile(product, sites, product.c, sums);
}

// With `kTerms` over 1, it takes that many neighbouring terms a step, from a panel as wide as
// itself.
template <class Real, Terms kKind, int kRows, int kVectors, int kTerms>
PHI_INLINE void MultiplyTile(const GemmArgs<Real>& product, const Site* sites,
                             const Real* const (&rows)[kRows], const Real* panel, Real* c,
                             Prefetcher& upcoming) {
  constexpr int kWidth = kLanesOf<Real>;
  VecOf<Real> sums[kRows][kVectors] = {};
  const auto [a_step, b_step] = kTerms > 1
                                    ? std::pair<std::int64_t, std::int64_t>(1, kVectors * kWidth)
                                    : std::pair(product.a_step, product.b_step);

  for (const Segment& segment : product.segments) {
    const Real* b = panel + segment.b_row * b_step;
    const Real* const end = b + segment.length * b_step;
    std::int64_t term = segment.a;
    do {
      upcoming.Step();
#pragma GCC unroll 4
      for (int turn = 0; turn < kTerms; ++turn) {
        // GCC folds a load into each of its products where there are three or fewer.
        VecOf<Real> columns[kVectors];
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i)
          columns[i] = kRows == 2 || kRows == 3 ? LoadOnce(b + i * kWidth) : Load(b + i * kWidth);
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row) {
          const auto factor = LoadBits<Real>(rows[row] + term);
#pragma GCC unroll 4
          for (int i = 0; i < kVectors; ++i) AddProducts<kKind>(factor, columns[i], sums[row][i]);
        }
        term += a_step;
        b += b_step;
      }
    } while (b != end);
  }

  if constexpr (kKind == Terms::kBFloat16Pairs) {
    if (product.rounds) return RoundTile(product, sites, c - product.c, sums);
  }
  StoreTile(product, sites, c, sums);
}

template <int kRows, int kVectors>
PHI_INLINE void MultiplyInterleavedTile(const GemmArgs<float>& product, const Site* sites,
                                        const float* const (&rows)[kRows], Prefetcher& upcoming) {
  Vec sums[kRows][kVectors] = {};
  const std::int64_t b_step = product.b_step;
  for (const Segment& segment : product.segments) {
    const float* b = product.b + segment.b_row * b_step;
    const std::int64_t end = segment.a + segment.length;
    for (std::int64_t term = segment.a; term != end; term += 2, b += 2 * b_step) {
      upcoming.Step();
      Vec columns[kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) columns[i] = Load(b + i * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const auto pair = std::bit_cast<Vec>(Broadcast(LoadBits<double>(rows[row] + term)));
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i)
          sums[row][i] = MultiplyAdd(pair, columns[i], sums[row][i]);
      }
    }
  }

  constexpr int kResults = (kVectors + 1) / 2;
  Vec results[kRows][kResults];
  Unroll<kRows * kResults>([&](auto i) __attribute__((always_inline)) {
    const auto& row = sums[i / kResults];
    const Vec first = row[i % kResults * 2];
    const Vec second = row[std::min(i % kResults * 2 + 1, kVectors - 1)];
    results[i / kResults][i % kResults] =
        EvenLanes(first, second) + EvenLanes(SwapLanes<1>(first), SwapLanes<1>(second));
  });
  StoreTile(product, sites, product.c, results);
}

// Some neighbouring panels of one width.
template <class Real>
struct Panels {
  const Real* b;
  Real* c;
  std::int64_t count;
};

// `count` rows of tiles. A tile's rows of A meet every panel while they are in the first cache, and
// short sums would not pay for a call each.
template <class Real, Terms kKind, int kRows, int kVectors, int kTerms = 1>
[[gnu::noinline]] void MultiplyTiles(const GemmArgs<Real>& product, const Site* sites,
                                     std::int64_t count, const Panels<Real>& panels,
                                     Prefetcher& prefetcher) {
  Prefetcher upcoming = prefetcher;
  for (; count > 0; --count, sites += kRows) {
    const Real* rows[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) rows[row] = product.a + sites[row].source;
    if constexpr (kKind == Terms::kInterleaved) {
      MultiplyInterleavedTile<kRows, kVectors>(product, sites, rows, upcoming);
    } else {
      auto [b, c, left] = panels;
      for (; left > 0; --left, b += product.panel_stride, c += product.panel_width)
        MultiplyTile<Real, kKind, kRows, kVectors, kTerms>(product, sites, rows, b, c, upcoming);
    }
  }
  prefetcher = upcoming;
}

template <class Real, Terms kKind, int... kIndex>
constexpr auto TileFunctions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{MultiplyTiles<Real, kKind, kIndex / kMicrokernelVectors + 1,
                                  kIndex % kMicrokernelVectors + 1>...};
}

template <class Real, Terms kKind>
void MultiplyPanels(const GemmArgs<Real>& product, std::span<const Site> sites,
                    const Panels<Real>& panels, std::int64_t vectors, int terms,
                    Prefetcher& prefetch) {
  static constexpr auto kTiles = TileFunctions<Real, kKind>(
      std::make_integer_sequence<int, kMicrokernelRows * kMicrokernelVectors>{});
  const auto take = [&](auto multiply, std::int64_t rows, std::int64_t count) {
    multiply(product, sites.data(), count, panels, prefetch);
    sites = sites.subspan(rows * count);
  };
  // A tile of one or two rows would wait on its own sums, so none is left over.
  const auto tiles_of = [&](std::int64_t rows) {
    return (std::ssize(sites) - (std::ssize(sites) % rows == 0 ? 0 : 3)) / rows;
  };
  // So would the six of a tile that is one vector wide.
  if (constexpr int kTallRows = 8; vectors == 1 && tiles_of(kTallRows) > 0)
    take(MultiplyTiles<Real, kKind, kTallRows, 1>, kTallRows, tiles_of(kTallRows));
  if (tiles_of(kMicrokernelRows) > 0)
    take(vectors == 2 && terms == 4 ? MultiplyTiles<Real, kKind, kMicrokernelRows, 2, 4>
         : vectors == 2 && terms == 3
             ? MultiplyTiles<Real, kKind, kMicrokernelRows, 2, 3>
             : kTiles[(kMicrokernelRows - 1) * kMicrokernelVectors + vectors - 1],
         kMicrokernelRows, tiles_of(kMicrokernelRows));
  while (!sites.empty()) {
    const std::int64_t rows = EvenPart(std::ssize(sites), kMicrokernelRows);
    take(kTiles[(rows - 1) * kMicrokernelVectors + vectors - 1], rows, 1);
  }
}

// A tile of two vectors would spend a fifth of its instructions on its loop. Pixels often have
// three channels. A step fetches one line at most, and there are so many `steps` of one term.
template <class Real>
int TermsPerStep(const GemmArgs<Real>& product, std::int64_t steps) {
  if (product.panel_width != 2 * kLanesOf<Real> || product.b_step != product.panel_width ||
      product.a_step != 1 || product.upcoming_step != 0)
    return 1;
  for (const int terms : {4, 3}) {
    const auto is_whole = [&](const Segment& segment) { return segment.length % terms == 0; };
    if (std::ranges::all_of(product.segments, is_whole) &&
        terms * product.upcoming_bytes <= steps * kLineBytes)
      return terms;
  }
  return 1;
}

}  // namespace

template <class Real, Terms kKind>
void Multiply(const GemmArgs<Real>& product) {
  std::int64_t rows_left = std::ssize(product.rows);
  const Site* sites = product.rows.data();
  if (kKind == Terms::kReals && product.columns <= kLanesOf<Real> &&
      (product.row_step == 1 || product.row_step == kLanesOf<Real>)) {
    for (; rows_left >= kThinRows; rows_left -= kThinRows, sites += kThinRows)
      (product.row_step == 1 ? MultiplyThinTile<Real, 1>
                             : MultiplyThinTile<Real, kLanesOf<Real>>)(product, sites);
  }
  if (rows_left == 0) return;
  std::int64_t steps = 0;
  for (const Segment& segment : product.segments) steps += segment.length;
  steps *= CeilDiv(rows_left, kMicrokernelRows) * CeilDiv(product.columns, product.panel_width);
  const int terms = kKind == Terms::kInterleaved ? 2 : TermsPerStep(product, steps);
  Prefetcher prefetch(product.upcoming_step != 0 ? product.upcoming : product.a,
                      product.upcoming_step);
  if (product.upcoming_bytes > 0)
    prefetch = {product.upcoming, product.upcoming_bytes, steps / terms};
  if (kKind == Terms::kInterleaved)
    return MultiplyPanels<Real, kKind>(product, product.rows, {},
                                       CeilDiv(2 * product.columns, kLanes), terms, prefetch);
  const std::int64_t width = product.panel_width / kLanesOf<Real>;
  const std::int64_t vectors = CeilDiv(product.columns, kLanesOf<Real>);
  const std::int64_t whole = vectors / width;
  // A narrower last panel follows the others down strips, whose rows of A are still near.
  constexpr std::int64_t kStripRows = 8 * kMicrokernelRows;
  for (std::int64_t rows = 0; rows_left > 0; rows_left -= rows, sites += rows) {
    rows = whole > 0 && vectors % width > 0 && rows_left >= 2 * kStripRows ? kStripRows : rows_left;
    const std::span strip(sites, rows);
    if (whole > 0)
      MultiplyPanels<Real, kKind>(product, strip, {product.b, product.c, whole}, width, terms,
                                  prefetch);
    if (vectors % width > 0)
      MultiplyPanels<Real, kKind>(
          product, strip,
          {product.b + whole * product.panel_stride, product.c + whole * product.panel_width, 1},
          vectors % width, terms, prefetch);
  }
}

template void Multiply(const GemmArgs<float>&);
template void Multiply(const GemmArgs<double>&);
#ifdef __AVX2__
template void Multiply<float, Terms::kInterleaved>(const GemmArgs<float>&);
#endif
#ifdef PHI_HAS_MATRIX_EXTENSIONS
template void Multiply<float, Terms::kBFloat16Pairs>(const GemmArgs<float>&);
#endif

}  // namespace phi::inline v1::cpu
