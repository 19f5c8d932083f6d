#include "phi/infermeta/window.h"

namespace phi::inline v1 {
namespace {

enum class PaddingRule { kExplicit, kSame, kValid };

PaddingRule ParsePaddingRule(const std::string& name) {
  if (EqualsIgnoringCase(name, "EXPLICIT")) return PaddingRule::kExplicit;
  if (EqualsIgnoringCase(name, "SAME")) return PaddingRule::kSame;
  if (EqualsIgnoringCase(name, "VALID")) return PaddingRule::kValid;
  Reject("padding_algorithm must be EXPLICIT, SAME or VALID, got '", name, "'");
}

void ApplyPaddingRule(PaddingRule rule, WindowRequest& axis) {
  if (rule == PaddingRule::kExplicit) return;
  axis.before = axis.after = 0;
  if (rule == PaddingRule::kValid) return;
  if (axis.dilation > 1) {
    Reject("SAME padding with dilation ", axis.dilation,
           " differs between frameworks; give explicit paddings");
  }
  if (!AreKnown(axis.size, axis.taps)) return;
  const std::int64_t last_start = (CeilDiv(axis.size, axis.stride) - 1) * axis.stride;
  const std::int64_t total = std::max<std::int64_t>(last_start - axis.size + axis.taps, 0);
  axis.before = total / 2;
  axis.after = total - axis.before;
}

}  // namespace

Dims Expanded(const AttributeMap& attributes, const char* name, int count, std::int64_t least,
              std::int64_t most) {
  const Dims& given = attributes.at(name).list();
  if (given.size() != 1 && given.size() != count)
    Reject(name, " must hold 1 or ", count, " values, got ", given);
  for (const std::int64_t value : given) {
    if (value < least) Reject(name, " must be at least ", least, ", got ", given);
    if (value > most) Reject(name, " must be at most ", most, ", got ", given);
  }
  return given.size() == 1 ? Dims::Filled(count, given[0]) : given;
}

std::int64_t WindowRequest::Positions(std::string_view window_name) const {
  if (!AreKnown(size, taps)) return kUnknownDim;
  const std::int64_t padded = CheckedAdd(size, before + after);
  if (padded >= Window()) return (padded - Window()) / stride + 1;
  if (size == 0) return 0;
  Reject("on spatial axis ", index, " the ", window_name, " spans ", Window(),
         " positions, but the padded input has only ", padded);
}

std::vector<WindowRequest> ParseWindows(const Dims& sizes, const Dims& taps,
                                        const AttributeMap& attributes) {
  const int count = sizes.size();
  const Dims strides = Expanded(attributes, "strides", count, 1);
  const Dims dilations = Expanded(attributes, "dilations", count, 1);
  const int given_paddings = attributes.at("paddings").list().size();
  if (given_paddings != 1 && given_paddings != count && given_paddings != 2 * count) {
    Reject("paddings must hold 1, ", count, " or ", 2 * count, " values, got ",
           attributes.at("paddings"));
  }
  const int sides = given_paddings == 2 * count ? 2 : 1;
  const Dims paddings = Expanded(attributes, "paddings", sides * count, 0);
  const PaddingRule rule = ParsePaddingRule(attributes.at("padding_algorithm").name());
  std::vector<WindowRequest> axes;
  for (int i = 0; i < count; ++i) {
    axes.push_back({i, sizes[i], taps[i], strides[i], dilations[i], paddings[i * sides],
                    paddings[i * sides + sides - 1]});
    ApplyPaddingRule(rule, axes.back());
  }
  return axes;
}

}  // namespace phi::inline v1
