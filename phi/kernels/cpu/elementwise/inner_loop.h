// The innermost loop of an elementwise op: one functor over contiguous blocks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "phi/kernels/common/elementwise/functor.h"

namespace phi::inline v1::cpu {

/// Loops run whole blocks of this many elements, so every element goes through the same code.
inline constexpr int kBlock = 64;

struct LoopOperand {
  std::byte* data;
  /// The bytes from one block to the next: 0 for a block that repeats.
  std::int32_t step;
  DType dtype;
};

struct LoopArgs {
  std::array<LoopOperand, kMaxArguments> arguments;
  LoopOperand result;
  /// The result is aligned to a cache line and too large to stay cached, so write around the cache.
  bool streaming;
};

using Loop = void (*)(const LoopArgs& args, std::int64_t blocks);
using Loops = std::array<Loop, kMaxResults>;

/// Adds a packed tile to `sums`, whose strides are 0 along what is summed. `col_stride` is 0 or 1.
using AccumulateFunction = void (*)(const void* tile, std::int64_t rows, std::int64_t cols,
                                    void* sums, std::int64_t row_stride, std::int64_t col_stride);

template <class T, class Sum>
void AccumulateTile(const void* tile, std::int64_t rows, std::int64_t cols, void* sums,
                    std::int64_t row_stride, std::int64_t col_stride) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* __restrict values = static_cast<const T*>(tile) + row * cols;
    Sum* __restrict out = static_cast<Sum*>(sums) + row * row_stride;
    if (col_stride != 0) {
      for (std::int64_t col = 0; col < cols; ++col) out[col] = out[col] + Convert<Sum>(values[col]);
      continue;
    }
    // Independent chains, which the compiler turns into vectors.
    constexpr int kChains = 16;
    Sum total{};
    std::int64_t col = 0;
    if (cols >= kChains) {
      std::array<Sum, kChains> chains{};
      for (; col + kChains <= cols; col += kChains) {
        for (int i = 0; i < kChains; ++i) chains[i] = chains[i] + Convert<Sum>(values[col + i]);
      }
      for (const Sum& chain : chains) total = total + chain;
    }
    for (; col < cols; ++col) total = total + Convert<Sum>(values[col]);
    *out = *out + total;
  }
}

}  // namespace phi::inline v1::cpu
