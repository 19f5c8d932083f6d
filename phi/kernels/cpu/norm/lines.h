// Passes over the lines along the middle dim of a view, written once for any axis.
//
// Vectors run along one line if that dim is innermost, and otherwise across a block of lines, so
// nothing is transposed.
#pragma once

#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {

/// Where one vector of a pass lies.
struct LinePlace {
  std::int64_t offset;
  std::int64_t count;
  /// Along its line, of lane 0.
  std::int64_t position;
  /// Which of a block's vectors of lines it is in, and which of the pass's vectors it is.
  int column;
  std::int64_t slot;
};

template <class Real, bool kAlong>
class Lines {
 public:
  using V = VecOf<Real>;
  using Index = decltype(V{} < V{});

  static constexpr int kWidth = kLanesOf<Real>;
  /// A block is a few cache lines wide, since its rows may all fall in one set of the cache.
  static constexpr int kColumns = kAlong ? 1 : 512 / sizeof(V);
  static constexpr std::int64_t kLines = kAlong ? 1 : kColumns * kWidth;

  /// A value for each line. Along one line, it is in every lane.
  using Each = std::array<V, kColumns>;

  static std::int64_t BlocksOf(const AxisView& view) {
    return view.outer * CeilDiv(view.inner, kLines);
  }
  static std::int64_t SlotsOf(const AxisView& view) {
    return kAlong ? CeilDiv(view.size, kWidth) : view.size * kColumns;
  }

  Lines(const AxisView& view, std::int64_t block) : size_(view.size), step_(view.inner) {
    const std::int64_t blocks = kAlong ? 1 : CeilDiv(view.inner, kLines);
    const std::int64_t first = block % blocks * kLines;
    first_line_ = block / blocks * view.inner + first;
    start_ = block / blocks * view.size * view.inner + first;
    lines_ = kAlong ? 1 : std::min(kLines, view.inner - first);
  }

  template <class Visit>
  PHI_INLINE void ForEach(const Visit& visit) const {
    if constexpr (kAlong) {
      ForEachVector<Real>(0, size_, [&](std::int64_t i, auto count) { visit(AlongAt(i, count)); });
    } else {
      for (std::int64_t i = 0; i < size_; ++i) {
        int column = 0;
        ForEachVector<Real>(0, lines_, [&](std::int64_t line, auto count) {
          visit(LinePlace{start_ + i * step_ + line, count, i, column, i * kColumns + column});
          ++column;
        });
      }
    }
  }

  template <class Visit>
  PHI_INLINE void ForEachColumn(const Visit& visit) const {
    for (int column = 0; column * kWidth < lines_; ++column) visit(column);
  }

  /// A block's rows are more streams than the processor follows by itself. Once for each cache
  /// line, this calls `fetch` with the offset of a later one: some rows on, or in the next block.
  template <class Fetch>
  PHI_INLINE void FetchAhead(const LinePlace& at, const Fetch& fetch) const {
    constexpr std::int64_t kRows = 4;
    if (kAlong || at.column * sizeof(V) % kLineBytes != 0) return;
    fetch(at.offset + (at.position + kRows < size_
                           ? kRows * step_
                           : kLines + std::min<std::int64_t>(kRows - size_, 0) * step_));
  }

  /// A NaN may be passed over.
  template <class Term>
  PHI_INLINE Each Max(const Term& term) const {
    constexpr Real kMin = -std::numeric_limits<Real>::infinity();
    const auto larger = [](V a, V b) { return a < b ? b : a; };
    Each most;
    most.fill(Broadcast(kMin));
    ForEach([&](const LinePlace& at) {
      most[at.column] =
          larger(most[at.column], kAlong ? FillFrom(term(at), at.count, kMin) : term(at));
    });
    if constexpr (kAlong) most[0] = CombineLanes(most[0], larger);
    return most;
  }

  template <class Term>
  PHI_INLINE Each Sum(const Term& term) const {
    if constexpr (kAlong) {
      return {Constant<V>(SumOverRow<Real>(
          size_, [&](std::int64_t i, auto count) { return term(AlongAt(i, count)); }))};
    } else {
      // A lane has a whole line to add up, so a long one takes Kahan's sum.
      const bool is_short = size_ <= 32;
      Each sums = {};
      Each excess = {};
      ForEach([&](const LinePlace& at) {
        V more = term(at);
        if (is_short) return void(sums[at.column] += more);
        more -= excess[at.column];
        const V next = sums[at.column] + more;
        const V lost = next - sums[at.column] - more;
        excess[at.column] = IsNan(lost) ? V{} : lost;
        sums[at.column] = next;
      });
      return sums;
    }
  }

  /// Each lane's position along its line.
  PHI_INLINE static Index PositionsAt(const LinePlace& at) {
    Index positions;
    for (int lane = 0; lane < kWidth; ++lane) positions[lane] = kAlong ? lane : 0;
    return positions + static_cast<std::remove_cvref_t<decltype(Index{}[0])>>(at.position);
  }

  /// Gives each line `value_of(line)`.
  template <class Vector, class ValueOf>
  PHI_INLINE std::array<Vector, kColumns> Collect(const ValueOf& value_of) const {
    std::array<Vector, kColumns> each = {};
    for (int i = 0; i < (kAlong ? kWidth : lines_); ++i)
      each[i / kWidth][i % kWidth] = kAlong && i > 0 ? each[0][0] : value_of(first_line_ + i);
    return each;
  }

  /// Of a tensor that has one element for each line.
  PHI_INLINE V LoadEach(const Elements<Real>& tensor, int column) const {
    const V values = tensor.Load(first_line_ + column * kWidth, lines_ - column * kWidth);
    return kAlong ? Broadcast(values[0]) : values;
  }
  PHI_INLINE void StoreEach(const Elements<Real>& tensor, int column, V values) const {
    tensor.Store(first_line_ + column * kWidth, values, lines_ - column * kWidth);
  }

 private:
  PHI_INLINE LinePlace AlongAt(std::int64_t i, std::int64_t count) const {
    return {start_ + i, count, i, 0,
            static_cast<std::int64_t>(static_cast<std::uint64_t>(i) / kWidth)};
  }

  std::int64_t size_;
  std::int64_t step_;
  std::int64_t first_line_;
  std::int64_t start_;
  std::int64_t lines_;
};

}  // namespace phi::inline v1::cpu
