#include "phi/api/complete_attributes.h"

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// Exported Paddle models carry these, and they do not change a result.
constexpr std::array<std::string_view, 4> kLegacyHints = {"use_cudnn", "use_mkldnn",
                                                          "exhaustive_search", "workspace_size_MB"};

AttributeValue Checked(const AttributeDef& def, const AttributeValue& value) {
  const auto* number = std::get_if<Scalar>(&value.value());
  const auto is = [&](DTypeKind kind) {
    return number != nullptr && KindOf(number->dtype()) == kind;
  };
  const auto require = [&](bool holds, std::string_view expected) {
    if (!holds) Reject("attribute '", def.name, "' must be ", expected, ", got '", value, "'");
    return value;
  };
  switch (def.type) {
    case AttributeType::kBool:
      if (is(DTypeKind::kInteger) && (value.integer() == 0 || value.integer() == 1))
        return value.integer() == 1;
      return require(is(DTypeKind::kBool), "true or false");
    case AttributeType::kInteger:
      return require(is(DTypeKind::kInteger), "an integer");
    case AttributeType::kReal:
      return require(is(DTypeKind::kInteger) || is(DTypeKind::kFloat), "a real number");
    case AttributeType::kNumber:
      return require(number != nullptr, "a number");
    case AttributeType::kName:
      return require(std::holds_alternative<std::string>(value.value()), "a string");
    case AttributeType::kList:
      if (is(DTypeKind::kInteger)) return Dims{value.integer()};
      return require(std::holds_alternative<Dims>(value.value()), "an integer or a list of them");
  }
  return value;
}

[[noreturn]] void RejectUnknown(const OpDef& op, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(op.attributes.size());
  for (const AttributeDef& def : op.attributes) names.push_back(def.name);
  if (names.empty()) Reject("unknown attribute '", name, "'; this op has none");
  Reject("unknown attribute '", name, "'; did you mean '", NearestName(name, names),
         "'? This op has: ", Join(names));
}

}  // namespace

AttributeMap CompleteAttributes(const OpDef& op, const AttributeMap& given) {
  AttributeMap complete;
  for (const auto& [name, value] : given) {
    const auto def = std::ranges::find(op.attributes, name, &AttributeDef::name);
    if (def != op.attributes.end()) {
      complete.emplace(name, Checked(*def, value));
    } else if (std::ranges::count(kLegacyHints, name) == 0) {
      RejectUnknown(op, name);
    }
  }
  for (const AttributeDef& def : op.attributes) complete.emplace(def.name, def.default_value);
  return complete;
}

}  // namespace phi::inline v1
