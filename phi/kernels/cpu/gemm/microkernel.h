// The register-blocked matrix product under every dense CPU convolution.
//
// The rows of A and C are wherever a list of sites says, and the sum runs over segments, so that a
// convolution's windows are multiplied where they lie in a patch.
#pragma once

#include <span>

#include "phi/kernels/common/window/tiling.h"
#include "phi/kernels/cpu/epilogue/activation.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {

inline constexpr int kMicrokernelRows = 6;
inline constexpr int kMicrokernelVectors = kRegisters / 8;

/// Terms of a sum that are evenly spaced in A, and consecutive rows of B.
struct Segment {
  std::int64_t a;
  std::int64_t b_row;
  std::int64_t length;
};

/// The width of B's panels: about equal, and as wide as the registers allow.
template <class Real>
constexpr std::int64_t PanelWidth(std::int64_t columns) {
  return EvenPart(CeilDiv(columns, kLanesOf<Real>), kMicrokernelVectors) * kLanesOf<Real>;
}

template <class Real>
struct GemmArgs {
  const Real* a;
  /// From one term to the next.
  std::int64_t a_step;
  /// Panels of columns, each row-major.
  const Real* b;
  std::int64_t panel_width;
  std::int64_t panel_stride;
  /// Whole vectors are written, unless `ends_exactly`.
  Real* c;
  std::int64_t columns;
  std::span<const Site> rows;
  std::span<const Segment> segments;
  bool adds_to_c = false;
  /// Memory that is needed next. It is fetched bit by bit, while the arithmetic goes on.
  const void* upcoming = nullptr;
  std::int64_t upcoming_bytes = 0;
  /// C is floats, aligned to vectors, and is written around the cache.
  bool streams = false;
  /// If not 0, the rows are this far apart in A.
  std::int64_t row_step = 0;
  /// From one row of a panel to the next.
  std::int64_t b_step = panel_width;
  /// If not 0, `upcoming` is lines that are this many bytes apart, and each term fetches one.
  std::int64_t upcoming_step = 0;
  /// Null, or what is added unless C is: it is laid out as C, and may be C.
  const Real* residual = nullptr;
  /// Null, or a value for each column. The biases and then the activation come last.
  const Real* bias = nullptr;
  /// Null, or a value for each row.
  const Real* row_bias = nullptr;
  QuickActivation activate = {};
  /// C, the residual and the bias have nothing past their columns. C is not streamed then.
  bool ends_exactly = false;
  /// Only with kBFloat16Pairs: C, the residual and the bias are bfloat16s, and end exactly.
  bool rounds = false;
};

/// A GemmArgs's row_step.
inline std::int64_t RowStepOf(std::span<const Site> rows) {
  if (rows.size() < 2) return 0;
  const std::int64_t step = rows[1].source - rows[0].source;
  const auto is_uneven = [&](const Site& a, const Site& b) { return b.source - a.source != step; };
  return std::adjacent_find(rows.begin(), rows.end(), is_uneven) == rows.end() ? step : 0;
}

/// How A and B hold the terms.
enum class Terms : std::uint8_t {
  kReals,
  /// Each element is two bfloat16s.
  kBFloat16Pairs,
  /// Floats, but each two rows of B's one panel are interleaved, and a_step is 1. Each segment has
  /// whole pairs. A vector then takes two terms of half as many columns.
  kInterleaved,
};

/// For so few columns, which would leave much of a wide vector empty, or load a term for each
/// multiply-add.
#ifdef __AVX2__
inline constexpr Terms kNarrowTerms = Terms::kInterleaved;
#else
inline constexpr Terms kNarrowTerms = Terms::kReals;
#endif
inline constexpr std::int64_t kMaxNarrowColumns = std::min(kMicrokernelVectors, 3) * kLanes / 2;

template <class Real, Terms kKind = Terms::kReals>
void Multiply(const GemmArgs<Real>& product);

template <class Real>
double ProductCycles(std::int64_t rows, std::int64_t columns, double terms, double segments) {
  const std::int64_t width = PanelWidth<Real>(columns) / kLanesOf<Real>;
  const std::int64_t vectors = CeilDiv(columns, kLanesOf<Real>);
  const auto tile = [&](std::int64_t across) {
    return across == 0 ? 0
                       : TileCycles(std::min<std::int64_t>(rows, kMicrokernelRows), across, terms) +
                             5 * segments;
  };
  return Times(CeilDiv(rows, kMicrokernelRows)) *
             (Times(vectors / width) * tile(width) + tile(vectors % width)) +
         60;
}

}  // namespace phi::inline v1::cpu
