// Tensors in chosen layouts, with poison around and between their elements.
#pragma once

#include "tests/support/array.h"

namespace phi::testing {

enum class Layout : std::uint8_t {
  kRowMajor,
  /// Dim 1 is innermost.
  kChannelsLast,
  /// Dim 0 is innermost.
  kColumnMajor,
  /// Row-major, one element past an aligned address.
  kMisaligned,
  kMisalignedChannelsLast,
  /// A slice of a larger row-major tensor.
  kSliced,
  /// The first channels of a larger channels-last tensor.
  kSlicedChannelsLast,
  /// The same, from its second channel on. It is not among kAllLayouts.
  kShiftedSlice,
  /// Every stride is negative, and steps over an element.
  kReversed,
};

inline constexpr std::array kAllLayouts = {Layout::kRowMajor,
                                           Layout::kChannelsLast,
                                           Layout::kColumnMajor,
                                           Layout::kMisaligned,
                                           Layout::kMisalignedChannelsLast,
                                           Layout::kSliced,
                                           Layout::kSlicedChannelsLast,
                                           Layout::kReversed};

Layout RandomLayout(Random& random);

class Buffer {
 public:
  /// An output: all poison, which reads as NaN.
  Buffer(Context& context, Device device, DType dtype, const Dims& shape,
         Layout layout = Layout::kRowMajor);
  Buffer(Context& context, Device device, DType dtype, const Array& array,
         Layout layout = Layout::kRowMajor);

  Tensor& tensor() { return tensor_; }
  /// Also fails the test if any byte outside the tensor has changed.
  Array Read() const;

 private:
  void Create(Device device, DType dtype, const Dims& shape, const Array* array, Layout layout);

  Context* context_;
  Tensor storage_;
  Tensor tensor_;
  std::int64_t first_ = 0;
};

/// A tensor that keeps its own memory.
Tensor Upload(Context& context, Device device, DType dtype, const Array& array,
              Layout layout = Layout::kRowMajor);
Array Download(Context& context, const Tensor& tensor);

}  // namespace phi::testing
