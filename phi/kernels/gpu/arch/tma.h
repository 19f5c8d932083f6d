// Describes a tensor to TMA, which moves boxes of it to shared memory.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

namespace phi::inline v1::gpu {

/// A box lands as swizzled lines of 128 or 64 bytes, with zeros for whatever lies outside the
/// tensor.
class TensorMap {
 public:
  static constexpr int kRank = 5;
  static constexpr int kLineBytes = 128;
  /// The most positions that a box may span in one dim, and the largest step between them.
  static constexpr int kMaxSpan = 256;
  static constexpr int kMaxStep = 8;

  struct Dim {
    std::int64_t size;
    /// In elements: a multiple of 16 bytes.
    std::int64_t stride;
    /// A box takes `count` positions, `step` apart.
    std::int64_t count;
    std::int64_t step;
  };

  TensorMap() = default;
  /// For the current GPU. Elements of 4 bytes are floats, which land rounded to TF32. The innermost
  /// dim has `width` neighbouring elements, of which a box takes one line.
  TensorMap(int element_bytes, std::int64_t width, const std::array<Dim, kRank - 1>& outer,
            int line_bytes = kLineBytes);

  /// An axis of an image, in which `windows` start `step` apart, from position `first` on.
  struct WindowDim {
    /// Whether im2col mode takes the axis, with a last tap so far into its window.
    bool Fits(std::int64_t reach) const;

    std::int64_t size;
    std::int64_t stride;
    std::int64_t first;
    std::int64_t step;
    std::int64_t windows;
  };

  /// Im2col mode, for channels-last images of bytes. A box is one tap of `pixels` consecutive
  /// windows, which run on through the rows and the images. The width is the first axis.
  TensorMap(std::int64_t channels, const std::array<WindowDim, 2>& axes, std::int64_t images,
            std::int64_t image_stride, int pixels, int line_bytes);

  /// `data` is aligned to 16 bytes.
  void Bind(const void* data);

 private:
  CUtensorMap map_;
};

}  // namespace phi::inline v1::gpu
