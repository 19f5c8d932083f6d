#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "phi/core/dtype.h"

namespace phi::inline v1 {

enum class PromotionPolicy : std::uint8_t {
  /// Tensors of different dtypes must be two floats, or include a complex one.
  kPaddle,
  /// Every pair of dtypes has a result.
  kFull,
};

enum class PrecisionLevel : std::uint8_t { kOff, kO1, kO2 };

/// The mixed-precision list that an op is on.
enum class PrecisionClass : std::uint8_t {
  /// float32 if any input is, or else the low dtype.
  kUnlisted,
  /// Always the low dtype.
  kLow,
  /// float32 at O1; as if unlisted at O2.
  kFloat32,
  /// Mixed precision leaves the op alone.
  kExempt,
};

struct MixedPrecision {
  PrecisionLevel level = PrecisionLevel::kOff;
  /// float16 or bfloat16.
  DType dtype = DType::kFloat16;
  /// When false, unlisted ops run in the low dtype at O2 even if an input is float32.
  bool use_promote = true;
  /// Moves ops to another list, at both levels. A gradient op follows its forward op.
  std::map<std::string, PrecisionClass, std::less<>> lists = {};
};

}  // namespace phi::inline v1
