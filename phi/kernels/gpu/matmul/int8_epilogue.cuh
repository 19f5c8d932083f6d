// From a thread's int32 sums to the elements of the result.

#pragma once

#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/gpu/arch/int8_rounding.cuh"

namespace phi::inline v1::gpu {

/// How the instructions see a factor, all of whose bytes they take as int8. Flipping the top bit
/// turns uint8 into that, and moves the zero point along. Sums are then corrected:
///   sum (a - za)(b - zb) = sum a b - za sum b - zb sum (a - za)
struct SignedBytes {
  /// A factor of dp4a that adds up the other's bytes.
  static constexpr int kOnes = 0x01010101;

  __device__ SignedBytes(const ByteFormat& format, const void* zero_points,
                         std::int64_t channel = 0)
      : flip(FlipOf(format)),
        given_zero(format.ZeroPoint(zero_points, channel)),
        zero(given_zero - (format.is_unsigned ? 128 : 0)) {}

  __device__ static std::uint32_t FlipOf(const ByteFormat& format) {
    return format.is_unsigned ? 0x80808080U : 0;
  }
  /// Four bytes of padding, before they are flipped.
  __device__ std::uint32_t padding() const { return (given_zero & 0xff) * unsigned{kOnes}; }

  std::uint32_t flip;
  int given_zero;
  int zero;
};

struct alignas(8) ColumnScaling {
  __device__ static ColumnScaling Of(const Contraction& problem, const ContractionData& data,
                                     std::int64_t channel) {
    if (!problem.is_scaled()) return {};
    return {ColumnScaleOf(problem.scaling, data, channel), BiasOf(data, channel)};
  }
  __device__ float Apply(std::int32_t sum, float row_factor) const {
    return static_cast<float>(sum) * row_factor * scale + bias;
  }

  float scale;
  float bias;
};

class ResultWriter {
 public:
  __device__ ResultWriter(const Contraction& problem, const ContractionData& data)
      : problem_(problem),
        requantizing_(RequantizingFactor(data)),
        zero_point_(problem.c_format.ZeroPoint(data.c_zero_point)) {}

  /// `scale(i)` applies sum i's ColumnScaling. `store` gets a Pack of elements of the result's
  /// size.
  template <int kSize, class Scale, class Store>
  __device__ __forceinline__ void Write(const Pack<std::int32_t, kSize>& sums, const Scale& scale,
                                        const Store& store) const {
    if (!problem_.is_scaled()) return store(sums);
    Pack<float, kSize> values;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = scale(i);
    functors::VisitActivation(problem_.epilogue.activation,
                              static_cast<float>(problem_.epilogue.slope), [&](auto activate) {
#pragma unroll
                                for (float& value : values.elements) value = activate(value);
                              });
    if (problem_.result_dtype == DType::kFloat32) return store(values);
    if (problem_.result_dtype == DType::kFloat16) return store(Narrow<Float16>(values));
    if (problem_.result_dtype == DType::kBFloat16) return store(Narrow<BFloat16>(values));
#pragma unroll
    for (float& value : values.elements) value *= requantizing_;
    const bool ties_away = problem_.scaling.ties_away;
    const int high = (problem_.c_format.is_unsigned ? UINT8_MAX : INT8_MAX) - zero_point_;
    store(RoundToInt8(values, high - (ties_away ? 254 : 255), high, ties_away, zero_point_));
  }

 private:
  const Contraction& problem_;
  float requantizing_;
  int zero_point_;
};

/// Stores the first `count` elements, `step` apart, from element `offset` of `result` on.
template <class T, int kSize>
__device__ __forceinline__ void StoreElements(void* result, std::int64_t offset, std::int64_t step,
                                              int count, const Pack<T, kSize>& elements) {
  T* to = static_cast<T*>(result) + offset;
  if (step == 1 && count >= kSize &&
      reinterpret_cast<std::uintptr_t>(to) % sizeof(Word<sizeof(elements)>) == 0)
    return StorePack(to, elements);
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (i < count) to[i * step] = elements[i];
  }
}

}  // namespace phi::inline v1::gpu
