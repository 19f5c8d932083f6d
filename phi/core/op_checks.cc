#include "phi/core/op_checks.h"

#include <set>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

// An expression may have spaces beside its punctuation, which are dropped.
std::optional<std::string> AsOneWord(std::string_view text) {
  constexpr std::string_view kPunctuation = "(),;";
  std::string word;
  bool follows_space = false;
  for (const char each : text) {
    const bool is_space = kWhiteSpace.find(each) != std::string_view::npos;
    if (follows_space && !is_space && kPunctuation.find(each) == std::string_view::npos)
      return std::nullopt;
    follows_space =
        is_space && (word.empty() || kPunctuation.find(word.back()) == std::string_view::npos);
    if (!is_space) word += each;
  }
  return follows_space ? std::nullopt : std::optional(word);
}

// A problem string is words of the form name=value, so each name must read back as one thing.
void CheckNames(const OpDef& op) {
  const auto require_word = [&](const std::string& name) {
    if (name.empty() || name.find_first_of(StrCat(kWhiteSpace, "=[](),:@")) != std::string::npos)
      Reject("the names in op '", op.name,
             "' must be words with no '=' or other punctuation of a problem string, got '", name,
             "'");
  };
  require_word(op.name);
  std::ranges::for_each(op.aliases, require_word);
  std::set<std::string_view> taken = {"device"};
  const auto take = [&](const auto& def) {
    require_word(def.name);
    if (!taken.insert(def.name).second)
      Reject("op '", op.name, "' uses the name '", def.name, "', which is already taken");
  };
  std::ranges::for_each(op.inputs, take);
  std::ranges::for_each(op.outputs, take);
  std::ranges::for_each(op.attributes, take);
}

}  // namespace

AttributeValue CheckedAttribute(const AttributeDef& def, const AttributeValue& value) {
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
      require(std::holds_alternative<std::string>(value.value()), "a string");
      if (const std::optional<std::string> word = AsOneWord(value.name())) return *word;
      return require(false, "one word");
    case AttributeType::kList:
      if (is(DTypeKind::kInteger)) return Dims{value.integer()};
      return require(std::holds_alternative<Dims>(value.value()),
                     StrCat("an integer or a list of at most ", kMaxRank, " of them"));
    case AttributeType::kIntegerList:
      if (is(DTypeKind::kInteger)) return Dims{value.integer()};
      return require(value.holds_integers(), "an integer or a list of them");
    case AttributeType::kRealList:
      if (is(DTypeKind::kInteger) || is(DTypeKind::kFloat)) return std::array{number->real()};
      if (value.holds_integers())
        return std::vector<double>(value.integers().begin(), value.integers().end());
      return require(value.holds_reals(), "a real number or a list of them");
  }
  return value;
}

OpDef CheckedDefinition(OpDef op) {
  if (op.name.empty() || !op.infer_meta)
    Reject("op '", op.name, "' needs a name and an infer_meta");
  if (op.outputs.empty() || op.outputs.size() > kMaxOperands || op.inputs.size() > kMaxOperands) {
    Reject("op '", op.name, "' needs 1 to ", kMaxOperands, " outputs and at most as many inputs");
  }
  for (const OutputDef& output : op.outputs) {
    for (const std::optional<int>& input : {output.gradient_of, output.in_place_of}) {
      if (input && (*input < 0 || *input >= std::ssize(op.inputs))) {
        Reject("output '", output.name, "' of op '", op.name, "' refers to input ", *input,
               ", which does not exist");
      }
    }
  }
  if (std::ranges::count_if(op.inputs, &InputDef::is_list) > 1 ||
      std::any_of(op.outputs.begin(), op.outputs.end() - 1, std::mem_fn(&OutputDef::is_list)))
    Reject("of op '", op.name, "', only one input and the last output may be lists");
  CheckNames(op);
  try {
    for (AttributeDef& def : op.attributes)
      def.default_value = CheckedAttribute(def, def.default_value);
  } catch (Error& error) {
    Annotate(error, StrCat("a default of op '", op.name, "': "));
    throw;
  }
  return op;
}

}  // namespace phi::inline v1
