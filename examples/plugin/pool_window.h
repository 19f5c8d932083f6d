// The arithmetic of max pooling, for both devices.

#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

namespace example {

struct PoolAxis {
  std::int64_t input;
  std::int64_t output;
  std::int64_t window;
  std::int64_t stride;
};

/// Over packed planes.
struct Pooling {
  /// NaN passes through.
  HOST_DEVICE float Result(const float* x, std::int64_t index) const {
    const std::int64_t row = index / across.output;
    x += (row / down.output * down.input + row % down.output * down.stride) * across.input +
         index % across.output * across.stride;
    float most = *x;
    for (std::int64_t i = 0; i < down.window; ++i, x += across.input) {
      for (std::int64_t j = 0; j < across.window; ++j) {
        if (!(x[j] <= most) && most == most) most = x[j];  // NOLINT(misc-redundant-expression)
      }
    }
    return most;
  }

  PoolAxis down;
  PoolAxis across;
  std::int64_t results;
};

/// Returns CUDA's error message, or null.
const char* LaunchPooling(const Pooling& pooling, const float* x, float* out, void* stream);

}  // namespace example
