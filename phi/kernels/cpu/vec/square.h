// As many vectors as each has lanes, transposed in registers.
#pragma once

#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu {

/// The vector whose lane i is lane(i).
template <class V, class Lane>
PHI_INLINE V FromLanes(const Lane& lane) {
  using T = std::remove_cvref_t<decltype(V{}[0])>;
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
    return V{static_cast<T>(lane(kLane))...};
  }
  (std::make_integer_sequence<int, sizeof(V) / sizeof(T)>{});
}

template <class Real>
class Square {
 public:
  using V = VecOf<Real>;
  static constexpr int kSide = kLanesOf<Real>;

  /// Calls visit(i, row) with each of kSide rows in memory.
  template <class T, class Visit>
  PHI_INLINE static void ForEachRow(T* row, std::int64_t pitch, const Visit& visit) {
    Unroll<kSide>([&](auto i) __attribute__((always_inline)) {
      KeepStepping(row);
      visit(i, row);
      row += pitch;
    });
  }

  PHI_INLINE static Square LoadTransposed(const Real* from, std::int64_t pitch) {
    Square square;
    ForEachRow(from, pitch, [&](int i, const Real* row) { square[i] = Load(row); });
    square.Transpose();
    return square;
  }

  PHI_INLINE V& operator[](int row) { return rows_[row]; }
  PHI_INLINE V operator[](int row) const { return rows_[row]; }

  /// First within blocks of 128 bits, and then the blocks. So every shuffle is one instruction with
  /// no table, where Eigen's takes twice as many for AVX-512.
  PHI_INLINE void Transpose() {
    Unroll<std::countr_zero(unsigned{kBlock})>([&](auto) __attribute__((always_inline)) {
      const Square old = *this;
      Unroll<kSide>([&](auto i) __attribute__((always_inline)) {
        constexpr int kFirst = i / kBlock * kBlock + i % kBlock / 2;
        rows_[i] = Zip<i % 2>(old[kFirst], old[kFirst + kBlock / 2], kLaneList);
      });
    });
    Unroll<std::countr_zero(unsigned{kSide / kBlock})>([&](auto) __attribute__((always_inline)) {
      const Square old = *this;
      Unroll<kSide>([&](auto i) __attribute__((always_inline)) {
        constexpr int kFirst = i % (kSide / 2) / kBlock * 2 * kBlock + i % kBlock;
        rows_[i] = Unzip<i / (kSide / 2)>(old[kFirst], old[kFirst + kBlock], kLaneList);
      });
    });
  }

  /// Lane i of the result is the sum of row i.
  PHI_INLINE V RowSums() const {
    Square columns = *this;
    columns.Transpose();
    V sums = columns[0];
    Unroll<kSide - 1>([&](int i) { sums += columns[i + 1]; });
    return sums;
  }

 private:
  static constexpr int kBlock = std::min<int>(16 / sizeof(Real), kSide);
  static constexpr auto kLaneList = std::make_integer_sequence<int, kSide>{};

  // The low or high half of each block, from `a` and `b` in turn.
  template <int kHalf, int... kLane>
  PHI_INLINE static V Zip(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(
        a, b,
        kLane / kBlock * kBlock + (kHalf * kBlock + kLane % kBlock) / 2 + kLane % 2 * kSide...);
  }

  // The even or odd blocks of `a`, and then of `b`.
  template <int kOdd, int... kLane>
  PHI_INLINE static V Unzip(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kLane / kBlock * 2 + kOdd) * kBlock + kLane % kBlock...);
  }

  V rows_[kSide];
};

}  // namespace phi::inline v1::cpu
