#include "phi/core/dtype.h"

#include "phi/core/text.h"

namespace phi::inline v1 {

std::string_view ToString(DType dtype) {
  static constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {
      "bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
      "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  const auto index = static_cast<std::size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "invalid";
}

DType ParseDType(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (EqualsIgnoringCase(name, ToString(dtype))) return dtype;
  }
  Reject("unknown dtype '", name, "'; expected one of ", Join(kAllDTypes));
}

}  // namespace phi::inline v1
