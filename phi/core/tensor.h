#pragma once

#include <concepts>
#include <memory>
#include <optional>

#include "phi/core/scalar.h"
#include "phi/core/tensor_meta.h"

namespace phi::inline v1 {

/// A strided view of memory. Copies share the memory, as with a pointer.
class PHI_API Tensor {
 public:
  /// Undefined: an absent input, or an output for the op to allocate.
  Tensor() = default;

  /// Views the caller's memory. `owner`, if given, is kept for as long as any view lives.
  Tensor(void* data, const TensorMeta& meta, std::shared_ptr<void> owner = nullptr);

  bool defined() const { return meta_.is_tensor(); }
  const TensorMeta& meta() const { return meta_; }
  DType dtype() const { return meta_.dtype; }
  Device device() const { return meta_.device; }
  const Dims& shape() const { return meta_.shape; }
  const Dims& strides() const { return meta_.strides; }
  std::int64_t numel() const { return defined() ? NumElements(meta_.shape) : 0; }

  /// The element at index 0 of every dim.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

  /// Another view of the same memory, starting `offset` elements on. The caller keeps it in bounds.
  Tensor AsStrided(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const;

 private:
  friend class Context;

  TensorMeta meta_ = TensorMeta::Absent();
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

/// An op's input: a tensor, a host scalar, or std::nullopt. It keeps a temporary tensor, and refers
/// to any other, which must outlive it.
class PHI_API Input {
 public:
  Input(const Tensor& tensor) : tensor_(&tensor) {}
  Input(Tensor&& tensor) : kept_(std::move(tensor)) {}
  Input(std::nullopt_t) {}
  template <std::convertible_to<Scalar> T>
  Input(T value) : scalar_(value) {}

  const TensorMeta& meta() const { return tensor() != nullptr ? tensor()->meta() : HostMeta(); }

  /// A tensor's data, a pointer to the Scalar, or null.
  const void* data() const {
    if (tensor() != nullptr) return tensor()->data();
    return scalar_ ? &*scalar_ : nullptr;
  }

 private:
  const Tensor* tensor() const { return kept_ ? &*kept_ : tensor_; }
  const TensorMeta& HostMeta() const;

  const Tensor* tensor_ = nullptr;
  std::optional<Tensor> kept_;
  std::optional<Scalar> scalar_;
};

}  // namespace phi::inline v1
