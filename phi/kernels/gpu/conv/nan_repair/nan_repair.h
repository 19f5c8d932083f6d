// Keeps NaN and infinity inside their windows, for kernels that do not do so themselves.
//
// A kernel that pads an operand with zeros turns 0 * NaN into a NaN that belongs elsewhere, and
// Winograd marks the results that it does not trust as NaN. Every other result is right. So such a
// kernel raises an alarm when it stores a NaN, and a second one follows it that computes each NaN
// again, directly. That one returns at once if there is no alarm, and the host never waits.
#pragma once

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpu {

enum class NanSearch : std::uint8_t {
  /// The kernel raises ConvArgs::alarm.
  kInPassing,
  /// A pass of ours reads the result, which is packed and aligned to 16 bytes.
  kAfterwards,
};

/// SharedTile::Reaches each of the problem's tensors.
ConvOffer WithNanRepair(const ConvProblem& problem, ConvOffer offer,
                        NanSearch search = NanSearch::kInPassing);

// The parts of the repair. A sum that has become NaN stays so, and each stops there.

/// Raises the alarm if the result holds a NaN.
std::shared_ptr<const ConvKernel> MakeNanSearch(const ConvProblem& problem);
/// A thread for a few channels of a pixel. It takes no filter gradient.
std::shared_ptr<const ConvKernel> MakePixelRepair(const ConvProblem& problem);
/// The fallback, on the tiles that hold a NaN.
std::shared_ptr<const ConvKernel> MakeTileRepair(const ConvProblem& problem);

}  // namespace phi::inline v1::gpu
