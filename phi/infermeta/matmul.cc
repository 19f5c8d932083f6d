#include "phi/infermeta/matmul.h"

#include "phi/core/activation.h"
#include "phi/core/text.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {
namespace {

TensorMeta WithLastDimOfOne(TensorMeta meta) {
  if (meta.strides.size() == meta.rank()) meta.strides.push_back(0);
  meta.shape.push_back(1);
  return meta;
}

TensorMeta Transposed(TensorMeta meta) {
  const int last = meta.rank() - 1;
  std::swap(meta.shape[last], meta.shape[last - 1]);
  if (!meta.strides.empty()) std::swap(meta.strides[last], meta.strides[last - 1]);
  return meta;
}

TensorMeta BatchOf(const TensorMeta& matrices) {
  return {.shape = Dims(std::span(matrices.shape.begin(), matrices.rank() - 2))};
}

}  // namespace

MatmulGeometry::MatmulGeometry(const TensorMeta& x, const TensorMeta& y,
                               const AttributeMap& attributes)
    : transposes_x_(attributes.at("transpose_x").integer() != 0),
      transposes_y_(attributes.at("transpose_y").integer() != 0),
      has_rows_(x.rank() > 1),
      has_columns_(y.rank() > 1) {
  if (x.rank() == 0 || y.rank() == 0)
    Reject("x and y must have rank 1 or more, got shapes ", x.shape, " and ", y.shape);
  const TensorMeta left = ViewOfX(x);
  const TensorMeta right = ViewOfY(y);
  const std::int64_t left_depth = left.shape[left.rank() - 1];
  const std::int64_t right_depth = right.shape[right.rank() - 2];
  if (!MayBeEqual(left_depth, right_depth)) {
    Reject("x of shape ", x.shape, " gives ", left_depth, " terms to each sum, but y of shape ",
           y.shape, " gives ", right_depth);
  }
  try {
    row_shape_ = BroadcastOperands({BatchOf(left), BatchOf(right)}, -1).shape;
  } catch (const InvalidArgumentError& error) {
    Reject("the batch ", error.what());
  }
  row_shape_.push_back(left.shape[left.rank() - 2]);
  columns_ = right.shape[right.rank() - 1];
}

TensorMeta MatmulGeometry::ViewOfX(const TensorMeta& meta) const {
  if (!has_rows_) return Transposed(WithLastDimOfOne(meta));
  return transposes_x_ ? Transposed(meta) : meta;
}

TensorMeta MatmulGeometry::ViewOfY(const TensorMeta& meta) const {
  if (!has_columns_) return WithLastDimOfOne(meta);
  return transposes_y_ ? Transposed(meta) : meta;
}

TensorMeta MatmulGeometry::ViewOfResult(TensorMeta meta) const {
  if (!has_columns_) meta = WithLastDimOfOne(meta);
  return has_rows_ ? meta : Transposed(WithLastDimOfOne(meta));
}

Dims MatmulGeometry::result_shape() const {
  Dims shape(std::span(row_shape_.begin(), row_shape_.size() - (has_rows_ ? 0 : 1)));
  if (has_columns_) shape.push_back(columns_);
  return shape;
}

std::vector<TensorMeta> InferMatmul(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const MatmulGeometry geometry(inputs[0], inputs[1], attributes);
  const TensorMeta& bias = inputs[kMatmulBias];
  const TensorMeta& residual = inputs[kMatmulResidual];
  const bool activates =
      ParseActivation(attributes.at("activation").name()) != Activation::kIdentity;
  if (inputs[0].dtype == DType::kInt8 && (activates || !bias.is_absent() || !residual.is_absent()))
    Reject("int8 factors take no bias, residual or activation; quantized_matmul does");
  const TensorMeta out{SumDType(inputs[0].dtype), geometry.result_shape()};
  const Dims matrices = geometry.ViewOfResult(out).shape;
  if (!bias.is_absent()) RequireShape("bias", bias, {matrices[matrices.size() - 1]});
  if (!residual.is_absent()) RequireShape("residual", residual, out.shape);
  return {out};
}

std::vector<TensorMeta> InferMatmulGrad(List<TensorMeta> inputs, const AttributeMap& attributes) {
  RequireShape("out_grad", inputs[2],
               MatmulGeometry(inputs[0], inputs[1], attributes).result_shape());
  return {InferGradientOf(inputs[0]), InferGradientOf(inputs[1])};
}

}  // namespace phi::inline v1
