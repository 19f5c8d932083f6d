// The sizes of a matrix product. Internal.
#pragma once

#include <vector>

#include "phi/core/op.h"

namespace phi::inline v1 {

/// The inputs of matmul that follow the two factors.
enum MatmulInput : std::uint8_t { kMatmulBias = 2, kMatmulResidual };

/// Views the operands of a product as stacks of matrices: x as [batch..., rows, depth], y as
/// [batch..., depth, columns] and the result as [batch..., rows, columns].
class MatmulGeometry {
 public:
  /// Accepts unknown dims. Throws InvalidArgumentError.
  MatmulGeometry(const TensorMeta& x, const TensorMeta& y, const AttributeMap& attributes);

  /// Each takes a tensor of that operand's shape.
  TensorMeta ViewOfX(const TensorMeta& meta) const;
  TensorMeta ViewOfY(const TensorMeta& meta) const;
  TensorMeta ViewOfResult(TensorMeta meta) const;

  /// [batch..., rows].
  const Dims& row_shape() const { return row_shape_; }
  std::int64_t columns() const { return columns_; }
  /// It lacks the dim that a 1-D operand does not have.
  Dims result_shape() const;

 private:
  bool transposes_x_;
  bool transposes_y_;
  bool has_rows_;
  bool has_columns_;
  Dims row_shape_;
  std::int64_t columns_;
};

std::vector<TensorMeta> InferMatmul(List<TensorMeta> inputs, const AttributeMap& attributes);
std::vector<TensorMeta> InferMatmulGrad(List<TensorMeta> inputs, const AttributeMap& attributes);

}  // namespace phi::inline v1
