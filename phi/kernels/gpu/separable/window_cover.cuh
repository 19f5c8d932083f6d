// Which of a pooling's windows may hold a pixel.
#pragma once

#include "phi/kernels/common/window/axis_taps.h"
#include "phi/kernels/gpu/arch/divisor.h"

namespace phi::inline v1::gpu {

struct WindowCover {
  /// Of a transposed axis.
  static WindowCover Of(const AxisTaps& axis) {
    const auto [scale, low, high, divisor] = axis.cover();
    const auto narrow = [](std::int64_t value) {
      return static_cast<int>(std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX));
    };
    return {narrow(axis.results()),
            narrow(axis.sources()),
            narrow(scale),
            narrow(low),
            narrow(high),
            Divisor(divisor),
            axis.results() * scale + std::max(low, high) > INT32_MAX};
  }

  /// The first and last of the windows that may hold the pixels from `first` to `last`.
  __device__ __forceinline__ int2 WindowsOver(int first, int last) const {
    if (windows == 1) return {0, 0};
    return {WindowAt(first, low), min(WindowAt(last, high), windows - 1)};
  }

  __device__ __forceinline__ int WindowAt(int pixel, int offset) const {
    if (overflows)
      return static_cast<int>(max(std::int64_t{pixel} * scale + offset, 0L) / divisor.value);
    return divisor.Divide(max(pixel * scale + offset, 0));
  }

  int pixels;
  int windows;
  /// As in AxisTaps::Cover, whose dividends may pass 31 bits.
  int scale;
  int low;
  int high;
  Divisor divisor;
  bool overflows;
};

}  // namespace phi::inline v1::gpu
