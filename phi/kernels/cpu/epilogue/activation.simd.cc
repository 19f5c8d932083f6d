#include "phi/kernels/cpu/epilogue/activation.h"

#include "phi/kernels/common/elementwise/unary_functors.h"
#include "phi/kernels/cpu/vec/math.h"

namespace phi::inline v1::cpu {

void Activate(const Epilogue& epilogue, const float* bias, float* values, std::int64_t rows,
              std::int64_t pitch, std::int64_t columns) {
  // One exponential's chain of operations would leave most of the core idle.
  constexpr int kChains = 4;
  if (bias == nullptr && pitch == columns) columns *= std::exchange(rows, 1);
  const auto for_rows = [=](auto activate) __attribute__((noinline)) {
    const auto apply = [&](float* first, std::int64_t step, std::int64_t column,
                           std::int64_t column_step) __attribute__((always_inline)) {
      Vec sums[kChains];
#pragma GCC unroll 4
      for (int i = 0; i < kChains; ++i) {
        sums[i] = Load(first + i * step);
        if (bias != nullptr) sums[i] += Load(bias + column + i * column_step);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kChains; ++i) sums[i] = activate(sums[i]);
#pragma GCC unroll 4
      for (int i = 0; i < kChains; ++i) Store(first + i * step, sums[i]);
    };
    // The chains lie along a row, and down the columns that are left over.
    const std::int64_t wide = columns / (kChains * kLanes) * kChains * kLanes;
    const std::int64_t whole = columns / kLanes * kLanes;
    for (std::int64_t row = 0; row < rows; ++row) {
      float* const line = values + row * pitch;
      for (std::int64_t i = 0; i < wide; i += kChains * kLanes) apply(line + i, kLanes, i, kLanes);
      const bool is_chained = row < rows / kChains * kChains;
      for (std::int64_t i = wide; is_chained && row % kChains == 0 && i < whole; i += kLanes)
        apply(line + i, pitch, i, 0);
      for (std::int64_t i = is_chained ? whole : wide; i < columns; i += kLanes) {
        Vec sum = LoadFirst(line + i, columns - i);
        if (bias != nullptr) sum += LoadFirst(bias + i, columns - i);
        StoreFirst(line + i, activate(sum), columns - i);
      }
    }
  };
  functors::VisitActivation(epilogue.activation, Constant<Vec>(epilogue.slope), for_rows);
}

}  // namespace phi::inline v1::cpu
