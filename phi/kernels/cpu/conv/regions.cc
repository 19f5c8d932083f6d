#include "phi/kernels/cpu/conv/regions.h"

#include <numeric>

#include "phi/kernels/common/conv/pieces.h"
#include "phi/kernels/cpu/conv/fallback.h"
#include "phi/kernels/cpu/runtime/estimate.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {
namespace {

using Region = std::array<Range, kConvAxes>;

constexpr Range kNoTerms = {INT32_MAX, 0};

Range Hull(Range a, Range b) { return {std::min(a.begin, b.begin), std::max(a.end, b.end)}; }
std::int64_t LengthOf(Range range) { return std::max<std::int64_t>(range.end - range.begin, 0); }

// Which terms the positions along one axis of the result need. The terms are taps, but a filter
// gradient's positions are taps, and its terms the output's positions.
class TermsByPosition {
 public:
  TermsByPosition(const ConvAxis& axis, ConvPass pass)
      : positions_(pass == ConvPass::kForward     ? axis.output
                   : pass == ConvPass::kInputGrad ? axis.input
                                                  : axis.taps),
        all_terms_(pass == ConvPass::kFilterGrad ? axis.output : axis.taps) {
    // Each cut scans them all, and planning must stay quick.
    constexpr std::int64_t kMaxPositions = 4096;
    const bool backward = pass == ConvPass::kInputGrad;
    const std::int64_t span = backward ? (axis.output - 1) * axis.stride + 1 : axis.input;
    if (2 * axis.window() <= span || positions_ > kMaxPositions) return;
    const auto [step, term_step] = pass == ConvPass::kFilterGrad
                                       ? std::pair(axis.dilation, axis.stride)
                                       : std::pair(axis.stride, axis.dilation);
    for (std::int64_t i = 0; i < positions_; ++i) {
      const std::int64_t start =
          backward ? i + axis.padding - (axis.window() - 1) : i * step - axis.padding;
      const Range terms = Inside(start, term_step, all_terms_, span);
      terms_.push_back(LengthOf(terms) > 0 ? terms : kNoTerms);
    }
  }

  Range all() const { return {0, positions_}; }

  /// The least range that has every term that the positions need.
  Range TermsOf(Range range) const {
    if (terms_.empty()) return {0, all_terms_};
    return std::accumulate(terms_.begin() + range.begin, terms_.begin() + range.end, kNoTerms,
                           Hull);
  }
  double Products(Range range) const { return Times(LengthOf(range), LengthOf(TermsOf(range))); }

  /// The fewest products that one cut leaves, and its place.
  std::pair<double, std::int64_t> BestCut(Range range) const {
    std::pair best(Products(range), range.begin);
    if (terms_.empty()) return best;
    std::vector<Range> after(range.end + 1, kNoTerms);
    for (std::int64_t i = range.end - 1; i > range.begin; --i)
      after[i] = Hull(after[i + 1], terms_[i]);
    Range before = kNoTerms;
    for (std::int64_t i = range.begin + 1; i < range.end; ++i) {
      before = Hull(before, terms_[i - 1]);
      best = std::min(
          best,
          {Times(i - range.begin, LengthOf(before)) + Times(range.end - i, LengthOf(after[i])), i});
    }
    return best;
  }

 private:
  std::int64_t positions_;
  std::int64_t all_terms_;
  /// Empty if the axis is not worth cutting.
  std::vector<Range> terms_;
};

class Cutter {
 public:
  explicit Cutter(const ConvProblem& problem)
      : problem_(problem), backward_(problem.pass == ConvPass::kInputGrad) {
    for (const ConvAxis& axis : problem.shape.axes) axes_.emplace_back(axis, problem.pass);
  }

  // Makes the best cut, for as long as one repays another kernel's start and its narrower boxes.
  std::vector<ConvPiece> Pieces() const {
    constexpr std::size_t kMaxRegions = 8;
    constexpr double kLeastProducts = 1 << 17;
    constexpr double kLeastShare = 0.1;
    std::vector<Region> regions = {{axes_[0].all(), axes_[1].all(), axes_[2].all()}};
    for (double total = Products(regions[0]); regions.size() < kMaxRegions;) {
      std::tuple<double, std::size_t, int, std::int64_t> best = {};
      for (std::size_t i = 0; i < regions.size(); ++i) {
        const double whole = Products(regions[i]);
        for (int axis = 0; axis < kConvAxes && whole > 0; ++axis) {
          const auto [left, place] = axes_[axis].BestCut(regions[i][axis]);
          const double saved = whole * (1 - left / axes_[axis].Products(regions[i][axis]));
          best = std::max(best, {saved, i, axis, place});
        }
      }
      const auto [saved, i, axis, place] = best;
      if (saved < kLeastProducts + kLeastShare * total) break;
      total -= saved;
      regions.push_back(regions[i]);
      regions[i][axis].end = regions.back()[axis].begin = place;
    }
    std::vector<ConvPiece> pieces(regions.size());
    std::ranges::transform(regions, pieces.begin(), std::bind_front(&Cutter::PieceOf, this));
    return pieces;
  }

 private:
  double Products(const Region& region) const {
    const ConvShape& shape = problem_.shape;
    double products = Times(shape.batch, shape.in_channels, shape.group_out_channels());
    for (int axis = 0; axis < kConvAxes; ++axis)
      products *=
          axes_[axis].Products(region[axis]) / Times(backward_ ? shape.axes[axis].stride : 1);
    return products;
  }

  // One that needs no term gets an empty factor.
  ConvPiece PieceOf(const Region& region) const {
    ConvPiece piece{problem_};
    const bool is_filter_grad = problem_.pass == ConvPass::kFilterGrad;
    for (int i = 0; i < kConvAxes; ++i) {
      ConvAxis& axis = piece.problem.shape.axes[i];
      const std::int64_t first = region[i].begin;
      const Range terms = axes_[i].TermsOf(region[i]);
      const auto read_from = [&](std::int64_t start) {
        const std::int64_t skipped = std::clamp<std::int64_t>(start, 0, axis.input - 1);
        const std::int64_t end = start + (axis.output - 1) * axis.stride + axis.window();
        piece.SliceInput(i, skipped, std::clamp(end, skipped + 1, axis.input) - skipped);
        axis.padding = skipped - start;
      };
      if (is_filter_grad) {
        const std::int64_t skipped = LengthOf(terms) > 0 ? terms.begin : 0;
        const std::int64_t start = first * axis.dilation + skipped * axis.stride - axis.padding;
        piece.SliceFilter(i, first, LengthOf(region[i]));
        piece.SliceOutput(i, skipped, LengthOf(terms));
        read_from(start);
        continue;
      }
      if (LengthOf(terms) == 0) piece.problem.filter.sizes.spatial[i] = 0;
      if (LengthOf(region[i]) == LengthOf(axes_[i].all())) continue;
      if (backward_) {
        piece.SliceInput(i, first, LengthOf(region[i]));
        axis.padding += first;
        const std::int64_t end =
            std::min(axis.output, (axis.padding + axis.input - 1) / axis.stride + 1);
        const std::int64_t skipped =
            std::clamp<std::int64_t>((axis.padding - axis.window() + 1) / axis.stride, 0, end - 1);
        piece.SliceOutput(i, skipped, end - skipped);
        axis.padding -= skipped * axis.stride;
      } else {
        piece.SliceOutput(i, first, LengthOf(region[i]));
        read_from(first * axis.stride - axis.padding);
      }
    }
    return piece;
  }

  const ConvProblem& problem_;
  bool backward_;
  std::vector<TermsByPosition> axes_;
};

}  // namespace

ConvOffer OfferRegions(const ConvProblem& problem, Context& context,
                       ConvOffer (*offer)(const ConvProblem&, Context&)) {
  constexpr double kFillCycles = 12;
  const std::vector<ConvPiece> pieces = Cutter(problem).Pieces();
  if (pieces.size() == 1 && !pieces[0].problem.is_empty())
    return ConvOffer::Decline("all of its result needs much the same terms");
  return OfferPieces(pieces, [&](const ConvProblem& piece) {
    if (!piece.is_empty()) return offer(piece, context);
    ConvOffer fill = OfferFallback(piece, context);
    fill.estimate = EstimateOf(kFillCycles * Times(piece.result().elements()), 1, 1);
    return fill;
  });
}

}  // namespace phi::inline v1::cpu
