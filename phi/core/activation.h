#pragma once

#include <cstdint>
#include <string_view>

#include "phi/core/export.h"

namespace phi::inline v1 {

/// What a fused op applies last.
enum class Activation : std::uint8_t {
  kIdentity,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kSilu,
  kGelu,
  kHardswish
};

/// The value of the `activation` attribute, such as "leaky_relu".
PHI_API std::string_view ToString(Activation activation);
PHI_API Activation ParseActivation(std::string_view name);

}  // namespace phi::inline v1
