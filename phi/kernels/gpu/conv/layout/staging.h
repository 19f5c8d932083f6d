// Lets a kernel that wants packed, aligned tensors serve any layout and any pointer.
#pragma once

#include <functional>

#include "phi/kernels/common/conv/problem.h"

namespace phi::inline v1::gpu {

/// The alignment that a staged kernel may count on, in bytes.
inline constexpr int kStagedAlignment = 16;

/// What a kernel demands. A tensor with no order is passed on as it is.
struct Demands {
  std::optional<ChannelOrder> input = {};
  std::optional<ChannelOrder> filter = {};
  std::optional<ChannelOrder> output = {};
  /// Otherwise it is given no epilogue, and a pass of its own applies that.
  bool fuses_epilogue = false;
  /// Channels of zeros are added up to a multiple of this. It needs all three orders, and one
  /// group.
  int channel_multiple = 1;
  /// A channels-last image may be some whole vectors of a wider one's channels, as the parts of a
  /// concat or a split are.
  bool takes_slices = false;
};

/// The elements from each pixel to the next, if the image is a run of a packed channels-last one's
/// channels. Otherwise 0.
std::int64_t PixelPitch(const ConvTensor& image);

/// `offer`'s kernels for the problem that meets `demands`, each between the copies that it takes.
/// A call with a misaligned pointer goes to the fallback.
ConvOffer OfferStaged(const ConvProblem& problem, Context& context, const Demands& demands,
                      const std::function<ConvOffer(const ConvProblem&)>& offer);

}  // namespace phi::inline v1::gpu
