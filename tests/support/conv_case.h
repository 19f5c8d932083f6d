// A convolution problem, and a plain float64 reference for its three passes.
#pragma once

#include "tests/support/array.h"

namespace phi::testing {

/// Arrays are [batch, channel, spatial...], and every list has one value for each spatial axis.
struct ConvCase {
  bool transposed = false;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  /// Of one group, as the op sees them.
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  Dims size;
  Dims taps;
  Dims strides;
  Dims dilations;
  /// (before, after) for each axis.
  Dims paddings;
  Dims output_padding;

  /// Such as "conv2d_transpose".
  std::string op() const;
  std::vector<Attribute> attributes() const;
  Dims input_shape() const;
  Dims filter_shape() const;
  /// A size is below 1 if the case is not valid.
  Dims output_shape() const;
  double products() const;

  Array Forward(const Array& input, const Array& filter) const;
  Array InputGrad(const Array& filter, const Array& out_grad) const;
  Array FilterGrad(const Array& input, const Array& out_grad) const;
};

/// The classes of shapes that kernels are written for.
enum class ConvClass : std::uint8_t {
  kAny,
  kDense,
  kThreeByThree,
  kPointwise,
  kFewInputs,
  kFewOutputs,
  kNarrowGroups,
  kDepthwise,
  kPatch,
  /// 2-D, with a small square filter.
  kSquareDepthwise,
  /// Depthwise, with windows of twice a large stride.
  kResampling
};

inline constexpr std::array kAllConvClasses = {
    ConvClass::kAny,          ConvClass::kDense,
    ConvClass::kThreeByThree, ConvClass::kPointwise,
    ConvClass::kFewInputs,    ConvClass::kFewOutputs,
    ConvClass::kNarrowGroups, ConvClass::kDepthwise,
    ConvClass::kPatch,        ConvClass::kSquareDepthwise,
    ConvClass::kResampling};

/// Sizes lie below, at and above the kernels' tiles.
ConvCase RandomConvCase(Random& random, ConvClass kind, double most_products);

/// Stride 1 and many channels, with 3 to 11 taps along one axis and a few along the others.
ConvCase RandomLongFilterCase(Random& random);

}  // namespace phi::testing
