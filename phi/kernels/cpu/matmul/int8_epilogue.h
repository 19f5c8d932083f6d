// Turns the int32 sums of some columns into results, and puts them in their places.
#pragma once

#include "phi/kernels/cpu/matmul/row_boxes.h"

namespace phi::inline v1::cpu {

class SumWriter {
 public:
  static constexpr std::int64_t kMaxColumns = 256;

  /// For `count` neighbouring channels, whose results are `c_step` apart.
  SumWriter(const Contraction& problem, const ContractionData& data, std::int64_t first_channel,
            std::int64_t count, std::int64_t c_step);

  /// Each row of `sums` is whole vectors, and is used up.
  void Write(std::int32_t* sums, std::int64_t pitch, std::span<const BoxRow> rows) const;

 private:
  template <class T>
  void WriteScaled(std::int32_t* sums, std::int64_t pitch, std::span<const BoxRow> rows) const;
  template <class T>
  void Scatter(const T* results, std::int64_t pitch, std::span<const BoxRow> rows) const;

  const Contraction& problem_;
  const ContractionData& data_;
  std::int64_t count_;
  std::int64_t c_step_;
  alignas(64) std::array<float, kMaxColumns> scales_ = {};
  alignas(64) std::array<float, kMaxColumns> biases_ = {};
};

}  // namespace phi::inline v1::cpu
