#pragma once

#include <complex>
#include <concepts>
#include <cstdint>

#include "phi/core/dtype.h"
#include "phi/core/error.h"

namespace phi::inline v1 {

/// A number on the host, held at the full width of its kind.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : dtype_(std::same_as<T, bool> ? DType::kBool : DType::kInt64),
        integer_(static_cast<std::int64_t>(value)),
        real_(static_cast<double>(value)) {
    if constexpr (std::unsigned_integral<T> && sizeof(T) == sizeof(integer_)) {
      if (integer_ < 0)
        throw InvalidArgumentError(std::to_string(value) + " does not fit in int64");
    }
  }
  template <std::floating_point T>
  constexpr Scalar(T value) : dtype_(DType::kFloat64), real_(static_cast<double>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(std::complex<T> value)
      : dtype_(DType::kComplex128), real_(value.real()), imag_(value.imag()) {}

  /// bool, int64, float64 or complex128.
  constexpr DType dtype() const { return dtype_; }
  /// The exact value of a bool or an integer.
  constexpr std::int64_t integer() const { return integer_; }
  constexpr double real() const { return real_; }
  constexpr double imag() const { return imag_; }

 private:
  DType dtype_ = DType::kInt64;
  std::int64_t integer_ = 0;
  double real_ = 0;
  double imag_ = 0;
};

}  // namespace phi::inline v1
