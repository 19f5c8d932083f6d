#include "phi/kernels/cpu/matmul/int8_epilogue.h"

#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/vec/lanes.h"
#include "phi/kernels/cpu/vec/math.h"

namespace phi::inline v1::cpu {
namespace {

void Activate(const Epilogue& epilogue, float* values, std::int64_t count) {
  functors::VisitActivation(epilogue.activation, Constant<Vec>(epilogue.slope), [&](auto activate) {
    for (std::int64_t i = 0; i < count; i += kLanes) Store(values + i, activate(Load(values + i)));
  });
}

}  // namespace

SumWriter::SumWriter(const Contraction& problem, const ContractionData& data,
                     std::int64_t first_channel, std::int64_t count, std::int64_t c_step)
    : problem_(problem), data_(data), count_(count), c_step_(c_step) {
  if (!problem.is_scaled()) return;
  for (std::int64_t i = 0; i < count; ++i) {
    scales_[i] = ColumnScaleOf(problem.scaling, data, first_channel + i);
    biases_[i] = BiasOf(data, first_channel + i);
  }
}

void SumWriter::Write(std::int32_t* sums, std::int64_t pitch, std::span<const BoxRow> rows) const {
  switch (problem_.result_dtype) {
    case DType::kInt32:
      return Scatter(sums, pitch, rows);
    case DType::kInt8:
      return WriteScaled<std::int8_t>(sums, pitch, rows);
    case DType::kFloat16:
      return WriteScaled<Float16>(sums, pitch, rows);
    case DType::kBFloat16:
      return WriteScaled<BFloat16>(sums, pitch, rows);
    default:
      return WriteScaled<float>(sums, pitch, rows);
  }
}

template <class T>
void SumWriter::WriteScaled(std::int32_t* sums, std::int64_t pitch,
                            std::span<const BoxRow> rows) const {
  const std::int64_t count = count_;
  const Vec requantizing = Broadcast(RequantizingFactor(data_));
  const bool ties_away = problem_.scaling.ties_away;
  const bool is_direct = c_step_ == 1;
  alignas(64) std::array<float, kMaxColumns> values;
  std::int32_t* line = sums;
  for (const BoxRow& row : rows) {
    const Vec factor = Broadcast(RowFactorOf(data_, row.row_scale));
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const Vec sum = __builtin_convertvector(LoadBits<IntVec>(line + i), Vec);
      Store(&values[i], MultiplyAdd(sum * factor, Load(&scales_[i]), Load(&biases_[i])));
    }
    Activate(problem_.epilogue, values.data(), count);
    T* to = is_direct ? static_cast<T*>(data_.c) + row.c : reinterpret_cast<T*>(line);
    for (std::int64_t i = 0; i < count; i += kLanes) {
      Vec value = Load(&values[i]);
      if constexpr (std::integral<T>)
        value = functors::RoundByType(value * requantizing, Constant<Vec>(functors::kInt8Unit),
                                      ties_away);
      StoreFirst(to + i, value, is_direct ? count - i : kLanes);
    }
    line += pitch;
  }
  if (!is_direct)
    Scatter(reinterpret_cast<const T*>(sums), pitch * sizeof(*sums) / sizeof(T), rows);
}

// Rows that are evenly spaced in c go together, so that a change of layout is a transpose.
template <class T>
void SumWriter::Scatter(const T* results, std::int64_t pitch, std::span<const BoxRow> rows) const {
  for (std::int64_t first = 0, end = 0; first < std::ssize(rows); first = end) {
    const std::int64_t step = first + 1 < std::ssize(rows) ? rows[first + 1].c - rows[first].c : 0;
    end = first + 1;
    while (end < std::ssize(rows) && rows[end].c - rows[end - 1].c == step) ++end;
    CopyTile(sizeof(T), TileAt(results + first * pitch, pitch),
             TileAt(static_cast<T*>(data_.c) + rows[first].c, step, c_step_), end - first, count_);
  }
}

}  // namespace phi::inline v1::cpu
