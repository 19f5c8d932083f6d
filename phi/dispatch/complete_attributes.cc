#include "phi/dispatch/complete_attributes.h"

#include "phi/core/op_checks.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// Exported Paddle models carry these, and they do not change a result.
constexpr std::array<std::string_view, 5> kLegacyHints = {"use_cudnn", "use_mkldnn", "use_onednn",
                                                          "exhaustive_search", "workspace_size_MB"};

[[noreturn]] void RejectUnknown(const OpDef& op, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(op.attributes.size());
  for (const AttributeDef& def : op.attributes) names.push_back(def.name);
  if (names.empty()) Reject("unknown attribute '", name, "'; this op has none");
  Reject("unknown attribute '", name, "' (this op has ", Join(names), ")", Suggestion(name, names));
}

}  // namespace

AttributeMap CompleteAttributes(const OpDef& op, const AttributeMap& given) {
  AttributeMap complete;
  for (const auto& [name, value] : given) {
    const auto def = std::ranges::find(op.attributes, name, &AttributeDef::name);
    if (def != op.attributes.end()) {
      complete.emplace(name, CheckedAttribute(*def, value));
    } else if (std::ranges::count(kLegacyHints, name) == 0) {
      RejectUnknown(op, name);
    }
  }
  for (const AttributeDef& def : op.attributes) complete.emplace(def.name, def.default_value);
  return complete;
}

}  // namespace phi::inline v1
