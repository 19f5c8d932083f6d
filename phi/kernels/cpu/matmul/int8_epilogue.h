// Turns the int32 sums of a few vectors of columns into results, and puts them in their places.
#pragma once

#include "phi/kernels/common/matmul/one_result.h"
#include "phi/kernels/cpu/matmul/row_boxes.h"
#include "phi/kernels/cpu/vec/types.h"

namespace phi::inline v1::cpu {

class SumWriter {
 public:
  static constexpr int kMaxVectors = 4;

  /// Neighbouring channels.
  struct Columns {
    std::int64_t first_channel;
    std::int64_t count;
    /// From a row's place in c to the first one's result, and on to the next one's.
    std::int64_t c_offset;
    std::int64_t c_step;
    /// Of their terms of b, in whole vectors.
    const std::uint32_t* sums;
  };

  /// `a_zero_point` times its column's sum is taken off each sum.
  SumWriter(const Contraction& problem, const ContractionData& data, const Columns& columns,
            int a_zero_point);

  const Columns& columns() const { return columns_; }

  /// Starts to fetch the results' lines, which are too far apart for the processor to foresee.
  void Prefetch(std::span<const BoxRow> rows) const;

  /// Each row of `sums` is whole vectors, and is used up.
  void Write(std::uint32_t* sums, std::int64_t pitch, std::span<const BoxRow> rows) const;

 private:
  struct Strip {
    std::uint32_t* sums;
    std::int64_t pitch;
    std::span<const BoxRow> rows;
  };

  struct Folded {
    Vec factors[kMaxVectors];
    Vec biases[kMaxVectors];
    float low;
    float high;
  };

  template <class T>
  bool TryFolding(const Strip& strip) const;
  template <class T, int kVectors>
  void WriteFolded(const Strip& strip, const Folded& folded) const;
  template <class T>
  void WriteScaled(const Strip& strip) const;
  void Activate(const Strip& strip) const;
  template <class T>
  T* c() const {
    return static_cast<T*>(data_.c) + columns_.c_offset;
  }
  template <class T>
  T* PlaceOf(const Strip& strip, std::size_t row) const;
  template <class T>
  void Scatter(const Strip& strip) const;

  const Contraction& problem_;
  const ContractionData& data_;
  Columns columns_;
  int vectors_;
  StepRange range_;
  float requantizing_;
  BitVec corrections_[kMaxVectors];
  Vec scales_[kMaxVectors];
  Vec biases_[kMaxVectors];
};

}  // namespace phi::inline v1::cpu
