// The sizes of a convolution, parsed and checked once for every backend. Internal.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "phi/core/activation.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

struct ConvKind {
  int spatial_rank = 2;
  bool transposed = false;
};

/// Output position `o` and tap `k` read input position o * stride + k * dilation - padding.
struct ConvAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;

  /// The input positions from a window's first tap to its last.
  constexpr std::int64_t window() const { return (taps - 1) * dilation + 1; }
  constexpr bool is_trivial() const {
    return input == 1 && output == 1 && taps == 1 && padding == 0;
  }
  /// How far the last window reaches past the input. Negative if it stops short.
  constexpr std::int64_t overhang() const {
    return (output - 1) * stride + window() - padding - input;
  }
};

inline constexpr int kConvAxes = 3;

/// A plain convolution over depth, height and width; missing leading axes have size 1. For a
/// transposed op it is the convolution whose input gradient the op is, so the sides are swapped.
struct ConvShape {
  std::int64_t batch = 0;
  std::int64_t groups = 1;
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::array<ConvAxis, kConvAxes> axes = {};

  std::int64_t group_in_channels() const { return in_channels / groups; }
  std::int64_t group_out_channels() const { return out_channels / groups; }
  std::int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  std::int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  std::int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  /// Each output pixel reads the input pixel at its own position, and no other.
  bool is_pointwise() const {
    return std::ranges::all_of(axes, [](const ConvAxis& axis) {
      return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
    });
  }
};

struct ConvGeometry {
  ConvShape shape;
  /// The op's data_format puts channels in the last dim, not in dim 1.
  bool channels_last_format = false;
  /// The op's result, with its channels innermost in memory if those of the op's input are.
  TensorMeta result;
};

/// Accepts unknown dims. Throws InvalidArgumentError.
ConvGeometry InferConv(ConvKind kind, const TensorMeta& input, const TensorMeta& filter,
                       const AttributeMap& attributes);

/// Checks the bias, the residual and the attributes of a fused convolution.
void CheckEpilogue(const ConvGeometry& geometry, const TensorMeta& bias, const TensorMeta& residual,
                   const AttributeMap& attributes);

}  // namespace phi::inline v1
