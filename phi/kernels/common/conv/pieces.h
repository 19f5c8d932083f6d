// A convolution as a few smaller ones, each on views of the operands.
#pragma once

#include <functional>
#include <span>

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1 {

struct ConvPiece {
  /// Leaves so many positions of the input, of the output or of the filter, from `first` on. The
  /// caller changes the axis's padding to match.
  void SliceInput(int axis, std::int64_t first, std::int64_t count);
  void SliceOutput(int axis, std::int64_t first, std::int64_t count);
  void SliceFilter(int axis, std::int64_t first, std::int64_t count);

  ConvProblem problem;
  /// Where each view starts, in elements.
  std::int64_t input = 0;
  std::int64_t filter = 0;
  std::int64_t output = 0;
  std::int64_t residual = 0;
};

/// `offer`'s kernels for each piece, run in turn. It declines if `offer` does for any.
ConvOffer OfferPieces(std::span<const ConvPiece> pieces,
                      const std::function<ConvOffer(const ConvProblem&)>& offer);

}  // namespace phi::inline v1
