#include "phi/core/tensor.h"

#include "phi/core/arithmetic.h"
#include "phi/core/text.h"

namespace phi::inline v1 {

Tensor::Tensor(void* data, const TensorMeta& meta, std::shared_ptr<void> owner)
    : meta_(Validated(meta)), data_(data), owner_(std::move(owner)) {
  if (!meta.is_tensor()) Reject("a tensor cannot be made from the description '", meta, "'");
  if (numel() == 0) return;
  if (data == nullptr) Reject("tensor ", meta, " has a null data pointer");
  if (const int alignment = SizeOf(RealDType(dtype())); !IsAligned(data, alignment)) {
    Reject("the data pointer of tensor ", meta, " is not a multiple of ", alignment, " bytes");
  }
}

Tensor::Tensor(const void* data, const TensorMeta& meta, std::shared_ptr<const void> owner)
    : Tensor(const_cast<void*>(data), meta, std::const_pointer_cast<void>(std::move(owner))) {
  is_read_only_ = true;
}

Tensor Tensor::AsStrided(const Dims& shape, const Dims& strides, std::int64_t offset) const {
  if (!defined()) Reject("an undefined tensor has no views");
  Tensor view(Advance(data_, CheckedMultiply(offset, SizeOf(dtype()))),
              {dtype(), shape, strides, device()}, owner_);
  view.is_read_only_ = is_read_only_;
  return view;
}

void Tensor::RejectElementType() const {
  Reject("data<T>() is asked for elements of another type than those of tensor ", meta_);
}

void Tensor::RejectWriting() const {
  Reject("tensor ", meta_, " is read-only, so data<T>() needs a const T");
}

const TensorMeta& Input::HostMeta() const {
  static const TensorMeta kAbsent = TensorMeta::Absent();
  static const std::array kScalarsByKind = {
      TensorMeta::HostScalar(DType::kBool), TensorMeta::HostScalar(DType::kInt64),
      TensorMeta::HostScalar(DType::kFloat64), TensorMeta::HostScalar(DType::kComplex128)};
  return scalar_ ? kScalarsByKind[static_cast<int>(KindOf(scalar_->dtype()))] : kAbsent;
}

}  // namespace phi::inline v1
