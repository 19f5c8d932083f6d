#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "phi/core/export.h"

namespace phi::inline v1 {

inline constexpr int kMaxRank = 9;

/// A size that is not known yet. Shape inference takes it; tensors and plans do not.
inline constexpr std::int64_t kUnknownDim = -1;

/// Up to kMaxRank integers, stored inline: a shape, strides or a list attribute.
class PHI_API Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values) {
    if (values.size() > kMaxRank) RejectSize(values.size());
    std::copy(values.begin(), values.end(), values_.begin());
    size_ = static_cast<int>(values.size());
  }

  static Dims Filled(int size, std::int64_t value) {
    Dims dims;
    for (int i = 0; i < size; ++i) dims.push_back(value);
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t operator[](int i) const { return values_[i]; }
  std::int64_t& operator[](int i) { return values_[i]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return values_.data() + size_; }

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) RejectSize(kMaxRank + 1);
    values_[size_++] = value;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] static void RejectSize(std::size_t size);

  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

/// Such as "[8,3,32,32]".
PHI_API std::string ToString(const Dims& dims);

/// The number of elements of a shape with no unknown dim. Throws if it overflows.
PHI_API std::int64_t NumElements(const Dims& shape);

PHI_API bool IsKnown(const Dims& shape);

/// Strides that pack `shape` with its dims in `order`, outermost first; empty if a dim is unknown.
PHI_API Dims DenseStrides(const Dims& shape, const Dims& order);
PHI_API Dims RowMajorStrides(const Dims& shape);
/// For a shape [N, C, spatial...]: C is the innermost dim in memory.
PHI_API Dims ChannelsLastStrides(const Dims& shape);

}  // namespace phi::inline v1
