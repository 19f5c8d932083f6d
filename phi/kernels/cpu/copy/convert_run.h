// Moving a run of elements of any real dtype to and from the type that a kernel computes in.
//
// A kernel that reads through these is compiled once for each such type, and not for each dtype.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/vec/memory_hints.h"

namespace phi::inline v1::cpu {

/// Lane is float, double or std::int64_t. Strides are in elements.
template <class Lane>
void ReadRun(DType dtype, const void* from, std::int64_t stride, std::int64_t count, Lane* to);
template <class Lane>
void WriteRun(const Lane* from, std::int64_t count, DType dtype, void* to, std::int64_t stride);

/// A tensor's data, or null. Its elements are used where they lie if they are of type Lane.
template <class Lane>
class Elements {
 public:
  Elements(const void* data, DType dtype)
      : data_(const_cast<void*>(data)),
        dtype_(dtype),
        is_native_(dtype == (std::same_as<Lane, float>    ? DType::kFloat32
                             : std::same_as<Lane, double> ? DType::kFloat64
                                                          : DType::kInt64)) {}

  explicit operator bool() const { return data_ != nullptr; }

  PHI_INLINE const Lane* Read(std::int64_t first, std::int64_t count, Lane* buffer,
                              std::int64_t stride = 1) const {
    if (is_native_ && stride == 1) return static_cast<const Lane*>(data_) + first;
    ReadRun(dtype_, Advance(data_, first * SizeOf(dtype_)), stride, count, buffer);
    return buffer;
  }

  /// Where to build a run that Write will be given.
  PHI_INLINE Lane* Target(std::int64_t first, Lane* buffer) const {
    return is_native_ && data_ != nullptr ? static_cast<Lane*>(data_) + first : buffer;
  }
  PHI_INLINE void Write(std::int64_t first, std::int64_t count, const Lane* values) const {
    if (data_ != nullptr && values != Target(first, nullptr))
      WriteRun(values, count, dtype_, Advance(data_, first * SizeOf(dtype_)), 1);
  }

  /// Of floats: calls `visit` with a pointer of their own type.
  template <class Visit>
  PHI_INLINE decltype(auto) With(const Visit& visit) const {
    if constexpr (std::same_as<Lane, float>) {
      if (!is_native_) [[unlikely]] {
        return dtype_ == DType::kFloat16 ? visit(static_cast<Float16*>(data_))
                                         : visit(static_cast<BFloat16*>(data_));
      }
    }
    return visit(static_cast<Lane*>(data_));
  }

  PHI_INLINE void Prefetch(std::int64_t first) const {
    cpu::Prefetch(Advance(data_, first * (is_native_ ? sizeof(Lane) : 2)));
  }

  /// Of floats: up to a vector of them. The other lanes are zero.
  PHI_INLINE VecOf<Lane> Load(std::int64_t first, std::int64_t count) const {
    if (is_native_) [[likely]]
      return LoadFirst(static_cast<const Lane*>(data_) + first, count);
    return LoadNarrow(first, count);
  }
  PHI_INLINE void Store(std::int64_t first, VecOf<Lane> values, std::int64_t count) const {
    if (is_native_) [[likely]]
      return StoreFirst(static_cast<Lane*>(data_) + first, values, count);
    StoreNarrow(first, values, count);
  }

 private:
  [[gnu::noinline]] VecOf<Lane> LoadNarrow(std::int64_t first, std::int64_t count) const {
    return With([&](const auto* data) { return LoadFirst(data + first, count); });
  }
  [[gnu::noinline]] void StoreNarrow(std::int64_t first, VecOf<Lane> values,
                                     std::int64_t count) const {
    With([&](auto* data) { StoreFirst(data + first, values, count); });
  }

  void* data_;
  DType dtype_;
  bool is_native_;
};

}  // namespace phi::inline v1::cpu
