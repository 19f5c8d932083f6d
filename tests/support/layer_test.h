// What the tests of the layers between convolutions share.
#pragma once

#include "tests/support/target.h"

namespace phi::testing {

/// The row-major position of each element, dim by dim.
inline std::vector<Dims> Positions(const Dims& shape) {
  std::vector<Dims> positions(NumElements(shape), shape);
  for (std::int64_t i = 0; i < std::ssize(positions); ++i) {
    std::int64_t rest = i;
    for (int dim = shape.size() - 1; dim >= 0; --dim) {
      positions[i][dim] = rest % shape[dim];
      rest /= shape[dim];
    }
  }
  return positions;
}

inline std::int64_t IndexOf(const Dims& position, const Dims& shape) {
  std::int64_t index = 0;
  for (int dim = 0; dim < shape.size(); ++dim) index = index * shape[dim] + position[dim];
  return index;
}

/// [N, C, spatial...] as [N, spatial..., C].
inline Array WithChannelsLast(const Array& array) {
  const auto moved = [](Dims dims) {
    std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
    return dims;
  };
  Array result = FilledArray(moved(array.shape), 0);
  const std::vector<Dims> positions = Positions(array.shape);
  for (std::size_t i = 0; i < positions.size(); ++i)
    result.values[IndexOf(moved(positions[i]), result.shape)] = array.values[i];
  return result;
}

class LayerTest : public TargetTest {
 protected:
  /// Runs `body` so many times, each with a float dtype and a data format of its own.
  template <class Body>
  void ForEachTrial(int trials, const Body& body) {
    for (int trial = 0; trial < Scaled(trials) && !HasFailure(); ++trial) {
      dtype_ = kFloatDTypes[trial % kFloatDTypes.size()];
      is_last_format_ = random_() % 4 == 0;
      body();
    }
  }

  /// Mostly one that the kernels take as it is.
  Layout NextLayout() {
    return random_() % 4 == 0 ? RandomLayout(random_)
                              : OneOf({Layout::kRowMajor, Layout::kChannelsLast});
  }
  Tensor Given(const Array& array) { return Upload(dtype_, array, NextLayout()); }
  Tensor Floats(const Array& array, Layout layout = Layout::kRowMajor) {
    return Upload(DType::kFloat32, array, layout);
  }
  Array Draw(const Dims& shape, double low = -1, double high = 1) {
    return RandomArray(random_, dtype_, shape, low, high);
  }

  /// An image with its channels in dim 1, in this trial's format.
  Array Formatted(const Array& image) const {
    return is_last_format_ ? WithChannelsLast(image) : image;
  }
  const char* format() const { return is_last_format_ ? "NHWC" : "NCHW"; }

  ::testing::AssertionResult Holds(const Tensor& tensor, std::vector<Value> values,
                                   double tolerance = 0) {
    if (std::ssize(values) != tensor.numel())
      return ::testing::AssertionFailure() << "its shape is " << ToString(tensor.shape());
    return Near(Download(tensor), {tensor.shape(), std::move(values)}, {tolerance, tolerance});
  }

  DType dtype_ = DType::kFloat32;
  bool is_last_format_ = false;
};

}  // namespace phi::testing
