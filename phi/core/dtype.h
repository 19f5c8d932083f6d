#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "phi/core/export.h"

namespace phi::inline v1 {

enum class DType : std::uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

/// It grows with DType.
inline constexpr std::array kAllDTypes = {DType::kBool,    DType::kUInt8,     DType::kInt8,
                                          DType::kInt16,   DType::kInt32,     DType::kInt64,
                                          DType::kFloat16, DType::kBFloat16,  DType::kFloat32,
                                          DType::kFloat64, DType::kComplex64, DType::kComplex128};

/// In promotion order: each kind can stand for the ones before it.
enum class DTypeKind : std::uint8_t { kBool, kInteger, kFloat, kComplex };

constexpr DTypeKind KindOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      break;
    case DType::kUInt8:
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
    case DType::kInt64:
      return DTypeKind::kInteger;
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kFloat32:
    case DType::kFloat64:
      return DTypeKind::kFloat;
    case DType::kComplex64:
    case DType::kComplex128:
      return DTypeKind::kComplex;
  }
  return DTypeKind::kBool;
}

/// Bytes an element.
constexpr int SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8:
    case DType::kInt8:
      return 1;
    case DType::kInt16:
    case DType::kFloat16:
    case DType::kBFloat16:
      return 2;
    case DType::kInt32:
    case DType::kFloat32:
      return 4;
    case DType::kInt64:
    case DType::kFloat64:
    case DType::kComplex64:
      return 8;
    case DType::kComplex128:
      return 16;
  }
  return 0;
}

/// float16 or bfloat16.
constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

/// The dtype in which arithmetic on `dtype` is done: float32 for the 16-bit floats.
constexpr DType ComputeDType(DType dtype) { return IsHalf(dtype) ? DType::kFloat32 : dtype; }

/// The dtype of a complex number's parts; any other dtype is its own.
constexpr DType RealDType(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

/// NumPy's name for the dtype, such as "float32".
PHI_API std::string_view ToString(DType dtype);
PHI_API DType ParseDType(std::string_view name);

}  // namespace phi::inline v1
