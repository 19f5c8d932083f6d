#include "phi/core/activation.h"

#include <array>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

constexpr std::array<std::string_view, 9> kNames = {
    "identity", "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "hardswish"};

}  // namespace

std::string_view ToString(Activation activation) {
  const auto index = static_cast<std::size_t>(activation);
  return index < kNames.size() ? kNames[index] : "invalid";
}

Activation ParseActivation(std::string_view name) {
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (EqualsIgnoringCase(name, kNames[i])) return static_cast<Activation>(i);
  }
  // Paddle's older spellings.
  if (EqualsIgnoringCase(name, "swish")) return Activation::kSilu;
  if (EqualsIgnoringCase(name, "hard_swish")) return Activation::kHardswish;
  Reject("unknown activation '", name, "'; expected one of: ", Join(kNames));
}

}  // namespace phi::inline v1
