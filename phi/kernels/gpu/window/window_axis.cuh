// One axis of a convolution, for kernels whose threads each find their own windows.
#pragma once

#include "phi/kernels/gpu/window/shared_tile.h"

namespace phi::inline v1::gpu {

struct TensorStrides {
  TensorStrides() = default;
  explicit TensorStrides(const ConvDims& strides)
      : pixel(ToInts(PixelDims(strides))), channel(static_cast<int>(strides.channel)) {}

  __device__ int Of(const IntDims& at, int at_channel) const {
    return at[0] * pixel[0] + at[1] * pixel[1] + at[2] * pixel[2] + at[3] * pixel[3] +
           at_channel * channel;
  }

  IntDims pixel;
  int channel;
};

struct WindowAxis {
  static std::array<WindowAxis, kConvAxes> AllOf(const ConvShape& shape) {
    std::array<WindowAxis, kConvAxes> axes;
    std::ranges::transform(shape.axes, axes.begin(), [](const ConvAxis& axis) {
      const auto [input, output, taps, padding] =
          ToInts({axis.input, axis.output, axis.taps, axis.padding});
      return WindowAxis{input,  output, taps, Divisor(axis.stride), static_cast<int>(axis.dilation),
                        padding};
    });
    return axes;
  }

  /// The input position that a window's tap reads. Outside the input it is `input` or more.
  __device__ unsigned InputOf(int window, int tap) const {
    return window * stride.value + tap * dilation - padding;
  }

  /// The window whose `tap` reads input `position`. If there is none, it is `output` or more.
  __device__ unsigned WindowOf(int position, int tap) const {
    int window = position + padding - tap * dilation;
    return window >= 0 && stride.Split(window) == 0 ? window : output;
  }

  /// Calls visit(window, tap) for each window that holds input `position`.
  template <class Visit>
  __device__ __forceinline__ void ForEachWindow(int position, const Visit& visit) const {
    int window = position + padding;
    // Without gaps, only every stride'th tap can fall on the position.
    const bool has_gaps = dilation > 1;
#pragma unroll 1
    for (int tap = has_gaps ? 0 : stride.Split(window); tap < taps;
         tap += has_gaps ? 1 : stride.value) {
      window = position + padding - tap * dilation;
      if (window < 0) return;
      if (stride.Split(window) == 0 && window < output) visit(window, tap);
    }
  }

  int input;
  int output;
  int taps;
  Divisor stride;
  int dilation;
  int padding;
};

}  // namespace phi::inline v1::gpu
