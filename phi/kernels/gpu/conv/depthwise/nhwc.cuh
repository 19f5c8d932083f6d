// What the channels-last depthwise kernels share.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"
#include "phi/kernels/gpu/conv/depthwise/nhwc.h"

namespace phi::inline v1::gpu {

/// Some columns of one batch item, and one thread's channels of them.
template <class T, int kChannels, int kColumns>
class Strip {
 public:
  using Vector = Word<kChannels * sizeof(T)>;
  /// As it lies in the image.
  using Row = Pack<std::conditional_t<sizeof(Vector) == 2, std::uint32_t, Vector>, kColumns>;
  /// [column][channel].
  using Values = Pack<float, kColumns * kChannels>;

  __device__ Strip(const DepthwiseNhwcParams::Image& image, const void* data, int item, int left,
                   int channel)
      : image_(image),
        data_(static_cast<std::byte*>(const_cast<void*>(data)) +
              (item * image.item_stride + channel) * sizeof(T) + left * image.pixel_bytes) {
#pragma unroll
    for (int x = 0; x < kColumns; ++x)
      inside_ |= static_cast<unsigned>(left + x) < image.width ? 1U << x : 0;
  }

  __device__ bool Has(int y) const { return static_cast<unsigned>(y) < image_.height; }

  /// Zeros outside the image.
  __device__ __forceinline__ Row Load(int y) const {
    const unsigned inside = Has(y) ? inside_ : 0;
    Row row = {};
    ForEachColumn(y, inside, [&](int x, const Vector* place) { row[x] = *place; });
    return row;
  }

  __device__ __forceinline__ void Store(int y, const Values& values) const {
    const auto row = BitCast<Pack<Vector, kColumns>>(Narrow<T>(values));
    ForEachColumn(y, inside_, [&](int x, Vector* place) { *place = row[x]; });
  }

  __device__ __forceinline__ static Values Widened(const Row& row) {
    Values values;
#pragma unroll
    for (int i = 0; i < kColumns * kChannels; ++i)
      values[i] =
          Widen(BitCast<Pack<T, sizeof(row[0]) / sizeof(T)>>(row[i / kChannels]))[i % kChannels];
    return values;
  }

 private:
  template <class Visit>
  __device__ __forceinline__ void ForEachColumn(int y, unsigned inside, const Visit& visit) const {
    auto* place = reinterpret_cast<Vector*>(data_ + y * image_.row_bytes);
#pragma unroll
    for (int x = 0; x < kColumns; ++x, StepBy(place, image_.pixel_bytes)) {
      if ((inside >> x & 1) != 0) visit(x, place);
    }
  }

  const DepthwiseNhwcParams::Image& image_;
  std::byte* data_;
  unsigned inside_ = 0;
};

/// `make` with the element type of `dtype`, and the place `shape` in kDepthwiseNhwcShapes as a
/// constant.
template <std::size_t kIndex = 0, class Make>
KernelFunction<DepthwiseNhwcParams> FunctionForShape(DType dtype, std::size_t shape,
                                                     const Make& make) {
  if constexpr (kIndex + 1 < kDepthwiseNhwcShapes.size()) {
    if (shape != kIndex) return FunctionForShape<kIndex + 1>(dtype, shape, make);
  }
  const std::integral_constant<std::size_t, kIndex> index;
  if (dtype == DType::kFloat32) return make(float{}, index);
  return dtype == DType::kFloat16 ? make(Float16{}, index) : make(BFloat16{}, index);
}

}  // namespace phi::inline v1::gpu
