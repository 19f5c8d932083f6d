#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>

#include "phi/core/scalar.h"
#include "phi/core/tensor_meta.h"

namespace phi::inline v1 {

/// What PackedWeights holds. Opaque outside the library.
class PackedForms;

/// A strided view of memory. Copies share the memory, as with a pointer.
class PHI_API Tensor {
 public:
  /// Undefined: an absent input, or an output for the op to allocate.
  Tensor() = default;

  /// Views the caller's memory. `owner`, if given, is kept for as long as any view lives.
  Tensor(void* data, const TensorMeta& meta, std::shared_ptr<void> owner = nullptr);
  /// A view that can only be read.
  Tensor(const void* data, const TensorMeta& meta, std::shared_ptr<const void> owner = nullptr);
  Tensor(std::nullptr_t, const TensorMeta& meta, std::shared_ptr<void> owner = nullptr)
      : Tensor(static_cast<void*>(nullptr), meta, std::move(owner)) {}

  bool defined() const { return meta_.is_tensor(); }
  bool is_read_only() const { return is_read_only_; }
  const TensorMeta& meta() const { return meta_; }
  DType dtype() const { return meta_.dtype; }
  Device device() const { return meta_.device; }
  const Dims& shape() const { return meta_.shape; }
  const Dims& strides() const { return meta_.strides; }
  std::int64_t numel() const { return defined() ? NumElements(meta_.shape) : 0; }

  /// The element at index 0 of every dim. Throws unless T is void, a byte or an element of the
  /// dtype, and const if the tensor is read-only. A 16-bit float is any type of that size.
  template <class T = void>
  T* data() const {
    if (defined() && !CanHold<std::remove_cv_t<T>>(dtype())) RejectElementType();
    if (is_read_only_ && !std::is_const_v<T>) RejectWriting();
    return static_cast<T*>(data_);
  }

  /// Another view of the same memory, starting `offset` elements on. The caller keeps it in bounds.
  Tensor AsStrided(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const;

 private:
  friend class Context;
  friend class Input;
  friend class PackedWeights;

  template <class T>
  static constexpr bool CanHold(DType dtype) {
    if constexpr (std::is_void_v<T> || std::same_as<T, std::byte> || std::same_as<T, char>) {
      return true;
    } else if constexpr (std::floating_point<T>) {
      return KindOf(dtype) >= DTypeKind::kFloat && sizeof(T) == SizeOf(RealDType(dtype));
    } else if constexpr (std::integral<T>) {
      const bool has_sign = dtype != DType::kBool && dtype != DType::kUInt8;
      return sizeof(T) == SizeOf(dtype) &&
             (IsHalf(dtype) ||
              (KindOf(dtype) <= DTypeKind::kInteger && std::is_signed_v<T> == has_sign));
    } else {
      return sizeof(T) == SizeOf(dtype) && (IsHalf(dtype) || KindOf(dtype) == DTypeKind::kComplex);
    }
  }
  [[noreturn]] void RejectElementType() const;
  [[noreturn]] void RejectWriting() const;

  TensorMeta meta_ = TensorMeta::Absent();
  bool is_read_only_ = false;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
  /// Set only in PackedWeights and its copies. `owner_` keeps it.
  PackedForms* packed_forms_ = nullptr;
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
    if (tensor() != nullptr) return tensor()->data_;
    return scalar_ ? &*scalar_ : nullptr;
  }

  /// Null unless it is PackedWeights.
  PackedForms* packed_forms() const {
    return tensor() != nullptr ? tensor()->packed_forms_ : nullptr;
  }

 private:
  const Tensor* tensor() const { return kept_ ? &*kept_ : tensor_; }
  const TensorMeta& HostMeta() const;

  const Tensor* tensor_ = nullptr;
  std::optional<Tensor> kept_;
  std::optional<Scalar> scalar_;
};

}  // namespace phi::inline v1
