#include "phi/core/attributes.h"

#include <charconv>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

std::string FloatToString(double value) {
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  const bool reads_as_integer = text.find_first_not_of("-0123456789") == std::string::npos;
  return reads_as_integer ? text + ".0" : text;
}

}  // namespace

std::string ToString(const AttributeValue& value) {
  if (std::holds_alternative<std::string>(value.value())) return value.name();
  if (value.holds_integers()) return StrCat("[", Join(value.integers(), ","), "]");
  if (value.holds_reals()) {
    std::vector<std::string> items(value.reals().size());
    std::ranges::transform(value.reals(), items.begin(), FloatToString);
    return StrCat("[", Join(items, ","), "]");
  }
  const Scalar& number = value.number();
  switch (KindOf(number.dtype())) {
    case DTypeKind::kBool:
      return number.integer() != 0 ? "true" : "false";
    case DTypeKind::kInteger:
      return std::to_string(number.integer());
    case DTypeKind::kFloat:
      return FloatToString(number.real());
    default:
      return StrCat("(", FloatToString(number.real()), ",", FloatToString(number.imag()), ")");
  }
}

}  // namespace phi::inline v1
