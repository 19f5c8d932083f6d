// The one description of a matrix product, of its gradients, and of an int8 convolution.
//
//   c[batch, row, column] = the sum over terms of a[batch, row, term] * b[batch, term, column]
//
// Each index may stand for several dims. A convolution's groups are the batch, its pixels the rows,
// and its taps and input channels the terms.
#pragma once

#include <array>
#include <span>

#include "phi/kernels/common/epilogue.h"

namespace phi::inline v1 {

inline constexpr int kWindowAxes = 2;

/// A place in every operand, or a step between two places, in elements.
struct Offsets {
  std::int64_t a = 0;
  std::int64_t b = 0;
  std::int64_t c = 0;
  std::int64_t row_scale = 0;
  /// Which column scale and which bias.
  std::int64_t channel = 0;
  /// In the padded image. It is not part of `a`.
  std::array<std::int64_t, kWindowAxes> position = {};
  std::int64_t residual = 0;

  PHI_INLINE Offsets After(const Offsets& step, std::int64_t count) const {
    return {a + count * step.a,
            b + count * step.b,
            c + count * step.c,
            row_scale + count * step.row_scale,
            channel + count * step.channel,
            {position[0] + count * step.position[0], position[1] + count * step.position[1]},
            residual + count * step.residual};
  }
  friend bool operator==(const Offsets&, const Offsets&) = default;
};

struct ContractionDim {
  std::int64_t size = 1;
  Offsets step = {};
};

/// Dims that one index runs over, innermost first. Those past the last have size 1.
class DimList {
 public:
  /// Adds an outermost dim.
  void Append(const ContractionDim& dim) { dims_[count_++] = dim; }
  /// Joins `dim` to the outermost one, if every operand steps through the two as one.
  bool Absorb(const ContractionDim& dim);
  /// The same places, in the fewest dims.
  DimList Merged() const;

  PHI_INLINE int count() const { return count_; }
  PHI_INLINE const ContractionDim& operator[](int i) const { return dims_[i]; }
  std::span<ContractionDim> dims() { return {dims_.data(), static_cast<std::size_t>(count_)}; }

  /// Of the dims from `first` on.
  PHI_INLINE std::int64_t size(int first = 0) const {
    std::int64_t size = 1;
    for (int i = first; i < count_; ++i) size *= dims_[i].size;
    return size;
  }

  /// `from`, moved to place `index` of the dims from `first` on.
  PHI_INLINE Offsets Locate(Offsets from, std::int64_t index, int first = 0) const {
    for (int i = first; i < count_ - 1; ++i) {
      from = from.After(dims_[i].step, index % dims_[i].size);
      index /= dims_[i].size;
    }
    return first < count_ ? from.After(dims_[count_ - 1].step, index) : from;
  }

 private:
  std::array<ContractionDim, kMaxRank> dims_ = {};
  int count_ = 0;
};

/// One axis of a convolution's input. Outside it, a is its zero point.
struct WindowAxis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
  std::int64_t padding = 0;
};

/// An int8 product's sum is multiplied by row scale * column scale / unit^2 before the epilogue. A
/// result of bytes holds what comes after it in steps of out scale / unit.
struct Scaling {
  /// The steps that a scale spans: 127 for an abs-max, and 1 in the qlinear ops.
  float unit = 1;
  std::int64_t column_scale_stride = 0;
  bool ties_away = false;
};

/// How the bytes of a factor stand for whole numbers.
struct ByteFormat {
  /// They are not the numbers themselves as int8.
  PHI_INLINE bool is_shifted() const { return is_unsigned || has_zero_point; }

  PHI_INLINE int Read(const void* bytes, std::int64_t offset) const {
    return is_unsigned ? static_cast<const std::uint8_t*>(bytes)[offset]
                       : static_cast<const std::int8_t*>(bytes)[offset];
  }
  PHI_INLINE int ZeroPoint(const void* zero_points, std::int64_t channel = 0) const {
    return has_zero_point ? Read(zero_points, channel * zero_point_stride) : 0;
  }

  bool is_unsigned = false;
  bool has_zero_point = false;
  std::int64_t zero_point_stride = 0;
};

/// The pointers of one run. Scales and zero points that the call lacks are null.
struct ContractionData {
  const void* a;
  const void* b;
  void* c;
  const float* row_scale;
  const float* column_scale;
  const float* out_scale;
  const void* a_zero_point;
  const void* b_zero_point;
  const void* c_zero_point;
  float unit;
  float inverse_unit_squared;
  Epilogue epilogue;
};

struct Contraction {
  Device device = {};
  /// int8 stands for bytes of any format.
  DType dtype = DType::kFloat32;
  /// Of int8 factors, int32 is the sum itself, and any other dtype is scaled.
  DType result_dtype = DType::kFloat32;
  DimList batch = {};
  DimList rows = {};
  ContractionDim columns = {};
  DimList terms = {};
  /// Then the rows are [width, height, image], the terms are [channel, width, height], and the
  /// window axes are [width, height].
  bool is_windowed = false;
  std::array<WindowAxis, kWindowAxes> window = {};
  Scaling scaling = {};
  ByteFormat a_format = {};
  ByteFormat b_format = {};
  ByteFormat c_format = {};
  /// Of int8 factors it has no residual, and its bias is float32.
  Epilogue epilogue = {};
  /// Which of the op's operands they are.
  int a_input = 0;
  int b_input = 1;
  int c_output = 0;
  std::size_t workspace_limit = 0;
  bool tuning = false;

  PHI_INLINE bool is_scaled() const {
    return dtype == DType::kInt8 && result_dtype != DType::kInt32;
  }
  PHI_INLINE bool has_shifted_factors() const {
    return a_format.is_shifted() || b_format.is_shifted();
  }
  /// Each group has one input channel and one output channel.
  bool is_depthwise() const { return is_windowed && columns.size == 1 && terms[0].size == 1; }
  PHI_INLINE std::int64_t results() const { return batch.size() * rows.size() * columns.size; }

  /// Whether a has an element at `place`, and then its offset.
  PHI_INLINE bool Reaches(const Offsets& place, std::int64_t& offset) const {
    offset = place.a;
    bool inside = true;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      const std::int64_t at = place.position[axis] - window[axis].padding;
      inside &= at >= 0 && at < window[axis].size;
      offset += at * window[axis].stride;
    }
    return inside;
  }

  /// Each index is one dim.
  bool is_one_batch_of_matrices() const {
    return !is_windowed && batch.count() <= 1 && rows.count() <= 1 && terms.count() <= 1;
  }

  /// An int holds four times this.
  static constexpr std::int64_t kSmallIndex = INT32_MAX / 4;
  /// Whether no index, and no position in the padded image, is past kSmallIndex.
  bool has_small_indices() const;

  /// Whether the innermost terms are neighbours in both factors, and every other step is a multiple
  /// of `elements`.
  bool HasAlignedTerms(int elements) const;

  /// Whether batch items share their b.
  bool RepeatsB() const;
  /// Its dtype, sizes and steps, for a kernel's PackedLayout.
  std::string DescribeB() const;
  /// Leaves the fewest dims. A batch dim that shares b joins the rows where it can.
  void Merge();
  ContractionData DataOf(const KernelArgs& args) const;
};

}  // namespace phi::inline v1
