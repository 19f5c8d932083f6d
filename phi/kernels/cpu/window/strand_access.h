// What packing and unpacking share: a strand's places in scratch, and vectors at any stride.
#pragma once

#include "phi/kernels/cpu/vec/lanes.h"
#include "phi/kernels/cpu/window/block_layout.h"

namespace phi::inline v1::cpu {

inline bool Transposes(const BlockLayout& block, const Strand& strand) {
  return strand.stride == 1 && block.channel_stride != 1;
}

/// Steps through a strand's pixels in scratch.
class ScratchCursor {
 public:
  explicit ScratchCursor(const Strand& strand) : strand_(strand), left_(strand.row_length) {}

  PHI_INLINE std::int64_t Next() {
    const std::int64_t offset = offset_;
    offset_ += strand_.pitch;
    if (--left_ == 0) {
      offset_ += strand_.row_gap;
      left_ = strand_.row_length;
    }
    return offset;
  }

 private:
  Strand strand_;
  std::int64_t left_;
  std::int64_t offset_ = 0;
};

template <class T>
[[gnu::noinline]] VecOf<ComputeType<T>> Gather(const T* from, std::int64_t stride,
                                               std::int64_t count) {
  std::array<T, kLanesOf<ComputeType<T>>> elements{};
  for (std::int64_t i = 0; i < std::min(count, std::ssize(elements)); ++i)
    elements[i] = from[i * stride];
  return Load(elements.data());
}

template <class T>
[[gnu::noinline]] void Scatter(T* to, std::int64_t stride, VecOf<ComputeType<T>> values,
                               std::int64_t count) {
  std::array<T, kLanesOf<ComputeType<T>>> elements;
  Store(elements.data(), values);
  for (std::int64_t i = 0; i < std::min(count, std::ssize(elements)); ++i)
    to[i * stride] = elements[i];
}

template <class T>
PHI_INLINE VecOf<ComputeType<T>> Read(const T* from, std::int64_t stride, std::int64_t count) {
  return stride == 1 ? LoadFirst(from, count) : Gather(from, stride, count);
}

template <class T>
PHI_INLINE void Write(T* to, std::int64_t stride, VecOf<ComputeType<T>> values,
                      std::int64_t count) {
  stride == 1 ? StoreFirst(to, values, count) : Scatter(to, stride, values, count);
}

}  // namespace phi::inline v1::cpu
