// The attributes of a sliding window, which convolutions and pooling share. Internal.
#pragma once

#include <vector>

#include "phi/core/arithmetic.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

/// Keeps every product of a size and an attribute that a kernel forms within 64 bits.
inline constexpr std::int64_t kLargestStep = (std::int64_t{1} << 31) - 1;

constexpr bool AreKnown(std::int64_t a, std::int64_t b) {
  return a != kUnknownDim && b != kUnknownDim;
}

/// The list attribute `name`, with one value repeated for all `count` places.
Dims Expanded(const AttributeMap& attributes, const char* name, int count, std::int64_t least,
              std::int64_t most = kLargestStep);

/// One spatial axis as the op's attributes give it.
struct WindowRequest {
  int index = 0;
  std::int64_t size = 0;
  std::int64_t taps = 0;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;

  std::int64_t Window() const { return CheckedAdd(CheckedMultiply(taps - 1, dilation), 1); }
  /// How many windows fit in the padded input.
  std::int64_t Positions(std::string_view window_name) const;
};

/// Reads `strides`, `dilations`, `paddings` and `padding_algorithm`.
std::vector<WindowRequest> ParseWindows(const Dims& sizes, const Dims& taps,
                                        const AttributeMap& attributes);

}  // namespace phi::inline v1
