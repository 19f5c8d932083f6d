#pragma once

#include <cstdint>
#include <string>

#include "phi/core/device.h"
#include "phi/core/dims.h"
#include "phi/core/dtype.h"

namespace phi::inline v1 {

enum class OperandKind : std::uint8_t { kTensor, kScalar, kAbsent };

/// All that planning knows of an operand: everything but its data.
struct TensorMeta {
  DType dtype = DType::kFloat32;
  Dims shape = {};
  /// In elements; zero and negative strides are allowed. Left empty, they mean row-major.
  Dims strides = {};
  Device device = {};
  OperandKind kind = OperandKind::kTensor;

  static TensorMeta Absent() { return {.kind = OperandKind::kAbsent}; }
  static TensorMeta HostScalar(DType dtype) {
    return {.dtype = dtype, .kind = OperandKind::kScalar};
  }

  int rank() const { return shape.size(); }
  bool is_tensor() const { return kind == OperandKind::kTensor; }
  bool is_scalar() const { return kind == OperandKind::kScalar; }
  bool is_absent() const { return kind == OperandKind::kAbsent; }
};

/// Such as "float32[2,3]", followed by the strides, as in ":[1,2]", unless they are row-major.
PHI_API std::string ToString(const TensorMeta& meta);

/// `meta` with its strides filled in. Throws if they do not fit its shape, or a size overflows.
PHI_API TensorMeta Validated(TensorMeta meta);

/// Whether the two address the same elements. Strides of dims of size 1 do not count.
PHI_API bool SameLayout(const TensorMeta& a, const TensorMeta& b);

/// A packed tensor whose dims lie in memory in the same order as those of `meta`.
PHI_API TensorMeta DenseLike(const TensorMeta& meta);

/// The bytes that a tensor spans, as offsets from its data pointer.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

PHI_API ByteRange ByteRangeOf(const TensorMeta& meta);

}  // namespace phi::inline v1
