// Division by a constant of the problem, as a multiplication and a shift.
#pragma once

#include <bit>
#include <cstdint>

#include "phi/kernels/common/numeric/portable.h"

namespace phi::inline v1::gpu {

/// For a divisor of 2 or more, and dividends whose top bit is clear.
template <class Index>
struct Reciprocal {
  Reciprocal() = default;
  explicit Reciprocal(Index divisor)
      : shift(static_cast<int>(std::bit_width<Index>(divisor - 1)) - 1) {
    magic = static_cast<Index>(((__uint128_t{1} << (8 * sizeof(Index) + shift)) + divisor - 1) /
                               divisor);
  }

#ifdef __CUDACC__
  __device__ __forceinline__ Index Divide(Index dividend) const {
    if constexpr (sizeof(Index) == 4) {
      return __umulhi(dividend, magic) >> shift;
    } else {
      return __umul64hi(dividend, magic) >> shift;
    }
  }
#endif

  int shift;
  Index magic;
};

/// For any divisor and dividend from 1 and 0 to 2^31 - 1.
struct Divisor {
  Divisor() = default;
  explicit Divisor(std::int64_t divisor)
      : value(static_cast<int>(divisor)),
        shift(static_cast<int>(std::bit_width<std::uint32_t>(value - 1))),
        magic(static_cast<std::uint32_t>((((std::uint64_t{1} << shift) - value) << 32) / value +
                                         1)) {}

#ifdef __CUDACC__
  __device__ __forceinline__ int Divide(int dividend) const {
    return (__umulhi(dividend, magic) + dividend) >> shift;
  }

  /// Returns `index` modulo the divisor, and leaves the quotient in it.
  __device__ __forceinline__ int Split(int& index) const {
    const int quotient = Divide(index);
    const int remainder = index - quotient * value;
    index = quotient;
    return remainder;
  }
#endif

  int value;
  int shift;
  /// Less 2^32, which the addition in Divide makes up for.
  std::uint32_t magic;
};

}  // namespace phi::inline v1::gpu
