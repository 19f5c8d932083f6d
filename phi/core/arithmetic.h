// Integer helpers for sizes. Internal.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "phi/core/text.h"

namespace phi::inline v1 {

/// For `a` >= 0 and `b` > 0.
constexpr std::int64_t CeilDiv(std::int64_t a, std::int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}
constexpr std::int64_t RoundUp(std::int64_t a, std::int64_t b) { return CeilDiv(a, b) * b; }

/// The size of the fewest parts, about equal and at most `most` each, that make up `count`.
constexpr std::int64_t EvenPart(std::int64_t count, std::int64_t most) {
  return CeilDiv(count, CeilDiv(count, most));
}

/// A product, which as an integer could overflow.
template <class... Factors>
constexpr double Times(Factors... factors) {
  return (static_cast<double>(factors) * ...);
}

/// The x in [0, modulus) for which a * x leaves 1. The two have no common factor.
constexpr std::int64_t ModularInverse(std::int64_t a, std::int64_t modulus) {
  if (modulus == 1) return 0;
  a %= modulus;
  return a == 1 ? 1 : modulus - ModularInverse(modulus, a) * modulus / a;
}

inline std::int64_t CheckedAdd(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) Reject("a size overflows 64 bits: ", a, " + ", b);
  return sum;
}

inline std::int64_t CheckedMultiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) Reject("a size overflows 64 bits: ", a, " * ", b);
  return product;
}

inline bool IsAligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

inline bool AreAligned(std::initializer_list<const void*> pointers, std::size_t bytes) {
  return std::ranges::all_of(pointers,
                             [&](const void* pointer) { return IsAligned(pointer, bytes); });
}

inline const std::byte* Advance(const void* pointer, std::int64_t bytes) {
  return static_cast<const std::byte*>(pointer) + bytes;
}

inline std::byte* Advance(void* pointer, std::int64_t bytes) {
  return static_cast<std::byte*>(pointer) + bytes;
}

inline std::byte* AlignUp(void* pointer, std::size_t bytes) {
  return static_cast<std::byte*>(pointer) + (0 - reinterpret_cast<std::uintptr_t>(pointer)) % bytes;
}

/// Lays buffers out one after another in a workspace.
class WorkspaceLayout {
 public:
  static constexpr std::int64_t kAlignment = 256;

  /// Returns the new buffer's offset.
  std::int64_t Reserve(std::int64_t bytes) {
    const std::int64_t offset = size_;
    size_ = CheckedAdd(size_, CheckedAdd(bytes, kAlignment - 1) / kAlignment * kAlignment);
    return offset;
  }

  std::size_t size() const { return static_cast<std::size_t>(size_); }

 private:
  std::int64_t size_ = 0;
};

}  // namespace phi::inline v1
