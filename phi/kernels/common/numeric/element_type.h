// The C++ type of each dtype, and conversions between them.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "phi/core/dtype.h"
#include "phi/kernels/common/numeric/complex.h"
#include "phi/kernels/common/numeric/half.h"

namespace phi::inline v1 {

template <DType kDType>
using TypeOf = std::tuple_element_t<
    static_cast<std::size_t>(kDType),
    std::tuple<bool, std::uint8_t, std::int8_t, std::int16_t, std::int32_t, std::int64_t, Float16,
               BFloat16, float, double, Complex<float>, Complex<double>>>;

template <class T>
inline constexpr bool kIsHalf = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

/// The type in which arithmetic on T is done.
template <class T>
using ComputeType = std::conditional_t<kIsHalf<T>, float, T>;

template <DType kDType>
struct DTypeTag {
  static constexpr DType kValue = kDType;
  using Type = TypeOf<kDType>;
};

/// Calls `visit` with the DTypeTag of each dtype.
template <class Visit>
void ForEachDType(const Visit& visit) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    (visit(DTypeTag<static_cast<DType>(kIndex)>{}), ...);
  }
  (std::make_index_sequence<kAllDTypes.size()>{});
}

template <class Visit>
void VisitDType(DType dtype, const Visit& visit) {
  ForEachDType([&](auto tag) {
    if (decltype(tag)::kValue == dtype) visit(tag);
  });
}

inline constexpr std::array kFloatDTypes = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                            DType::kFloat64};

/// Returns `make(T{})`, where T is the type of a float dtype.
template <class Make>
auto WithFloatType(DType dtype, const Make& make) {
  if (dtype == DType::kFloat16) return make(Float16{});
  if (dtype == DType::kBFloat16) return make(BFloat16{});
  if (dtype == DType::kFloat32) return make(float{});
  return make(double{});
}

/// The same, for a dtype that is computed in float32.
template <class Make>
auto WithNarrowFloatType(DType dtype, const Make& make) {
  if (dtype == DType::kFloat16) return make(Float16{});
  return dtype == DType::kBFloat16 ? make(BFloat16{}) : make(float{});
}

/// Element `index` of bools or integers of any dtype.
PHI_INLINE std::int64_t LoadInteger(DType dtype, const void* data, std::int64_t index) {
  if (dtype == DType::kInt64) return static_cast<const std::int64_t*>(data)[index];
  if (dtype == DType::kInt32) return static_cast<const std::int32_t*>(data)[index];
  if (dtype == DType::kInt16) return static_cast<const std::int16_t*>(data)[index];
  const std::uint8_t byte = static_cast<const std::uint8_t*>(data)[index];
  return dtype == DType::kInt8 && byte > INT8_MAX ? byte - 256 : byte;
}

/// Element `index` of floats of any dtype.
PHI_INLINE double LoadReal(DType dtype, const void* data, std::int64_t index) {
  if (dtype == DType::kFloat32) return static_cast<const float*>(data)[index];
  if (dtype == DType::kFloat64) return static_cast<const double*>(data)[index];
  return dtype == DType::kFloat16 ? static_cast<float>(static_cast<const Float16*>(data)[index])
                                  : static_cast<float>(static_cast<const BFloat16*>(data)[index]);
}

/// The `cast` op on one element. A float becomes an integer by truncating and saturating.
template <class To, class From>
PHI_INLINE To Convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return {Convert<decltype(To::re)>(value.re), Convert<decltype(To::re)>(value.im)};
  } else if constexpr (std::same_as<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From>) {
    return Convert<To>(value.re);
  } else if constexpr (kIsComplex<To>) {
    return {Convert<decltype(To::re)>(value), 0};
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    constexpr To kMin = std::numeric_limits<To>::min();
    constexpr To kMax = std::numeric_limits<To>::max();
    if (value >= static_cast<From>(kMax)) return kMax;
    if (value > static_cast<From>(kMin)) return static_cast<To>(value);
    return value <= static_cast<From>(kMin) ? kMin : To{0};  // Or else NaN.
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace phi::inline v1
