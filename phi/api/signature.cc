#include "phi/api/signature.h"

#include <charconv>
#include <set>
#include <sstream>

#include "phi/api/global_registry.h"
#include "phi/core/operand_lists.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

template <class Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

bool IsList(std::string_view text) { return text.starts_with('[') || text.starts_with('('); }

// The items between square or round brackets. A comma may follow the last.
std::vector<std::string> ItemsOf(std::string_view text) {
  if (!IsList(text) || text.back() != (text.front() == '[' ? ']' : ')'))
    Reject("'", text, "' is not a bracketed list");
  std::vector<std::string> items;
  std::istringstream inside(std::string(text.substr(1, text.size() - 2)));
  for (std::string item; std::getline(inside, item, ',');) items.push_back(item);
  return items;
}

template <class Number>
std::vector<Number> ParseSequence(std::string_view text) {
  std::vector<Number> numbers;
  for (const std::string& item : ItemsOf(text)) {
    const std::optional<Number> number = ParseNumber<Number>(item);
    if (!number) Reject("'", item, "' in '", text, "' is not a number that fits");
    numbers.push_back(*number);
  }
  return numbers;
}

Dims ParseDims(std::string_view text) { return Dims(ParseSequence<std::int64_t>(text)); }

// Spaces part the words, but for those beside the punctuation inside one.
std::vector<std::string> WordsOf(std::string_view text) {
  constexpr std::string_view kJoinsNext = "[(,;=:@";
  constexpr std::string_view kJoinsLast = "[(,;=:@)]";
  std::vector<std::string> words;
  std::istringstream pieces{std::string(text)};
  for (std::string piece; pieces >> piece;) {
    if (words.empty() || (kJoinsNext.find(words.back().back()) == std::string_view::npos &&
                          kJoinsLast.find(piece.front()) == std::string_view::npos))
      words.emplace_back();
    words.back() += piece;
  }
  return words;
}

TensorMeta ParseOperand(std::string_view text, Device device) {
  if (EqualsIgnoringCase(text, "none")) return TensorMeta::Absent();
  if (constexpr std::string_view kScalar = "scalar:"; text.starts_with(kScalar)) {
    return TensorMeta::HostScalar(ParseDType(text.substr(kScalar.size())));
  }
  if (const std::size_t at = text.find('@'); at != std::string_view::npos) {
    device = ParseDevice(text.substr(at + 1));
    text = text.substr(0, at);
  }
  const std::size_t bracket = text.find_first_of("[(");
  if (bracket == std::string_view::npos)
    Reject("'", text, "' is not a tensor such as float32[2,3]");
  TensorMeta meta{.dtype = ParseDType(text.substr(0, bracket)), .device = device};
  text.remove_prefix(bracket);
  const std::size_t colon = text.find(':');
  meta.shape = ParseDims(text.substr(0, colon));
  if (colon != std::string_view::npos) meta.strides = ParseDims(text.substr(colon + 1));
  return meta;
}

AttributeValue ParseAttribute(const OpDef& op, std::string_view name, std::string_view text) {
  if (EqualsIgnoringCase(text, "true")) return true;
  if (EqualsIgnoringCase(text, "false")) return false;
  const auto def = std::ranges::find(op.attributes, name, &AttributeDef::name);
  const bool takes_list = def != op.attributes.end() && def->type >= AttributeType::kList;
  if (text.starts_with('[') || (takes_list && IsList(text))) {
    if (text.find_first_of(".eEnN") == std::string_view::npos)
      return ParseSequence<std::int64_t>(text);
    return ParseSequence<double>(text);
  }
  if (IsList(text)) {
    const std::vector<double> parts = ParseSequence<double>(text);
    if (parts.size() != 2) Reject("'", text, "' is not a complex number such as (1.0,2.0)");
    return std::complex(parts[0], parts[1]);
  }
  if (text.size() >= 2 && text.back() == text.front() && text.find_first_of("'\"") == 0)
    return text.substr(1, text.size() - 2);
  if (const auto integer = ParseNumber<std::int64_t>(text)) return *integer;
  if (const auto real = ParseNumber<double>(text)) return *real;
  return text;
}

// The operands of a problem string, which may come in any order.
template <class Def, class Meta>
class OperandsByName {
 public:
  explicit OperandsByName(const std::vector<Def>& defs) : defs_(defs), given_(defs.size()) {}

  /// Returns false if there is no operand `name`.
  bool Place(std::string_view name, std::string_view text, Device device, const Meta& filler) {
    const std::size_t bracket = name.find('[');
    const auto def = std::ranges::find(defs_, name.substr(0, bracket), &Def::name);
    if (def == defs_.end()) return false;
    const Dims index =
        bracket == std::string_view::npos ? Dims{0} : ParseDims(name.substr(bracket));
    if (def->is_list != (bracket != std::string_view::npos) || index.size() != 1 || index[0] < 0 ||
        index[0] >= kMaxOperands)
      Reject("'", name, "' must be written ", def->name,
             def->is_list ? StrCat("[i], with i below ", kMaxOperands) : "");
    std::vector<Meta>& metas = given_[def - defs_.begin()];
    if (std::ssize(metas) <= index[0]) metas.resize(index[0] + 1, filler);
    metas[index[0]] = ParseOperand(text, device);
    return true;
  }

  /// Those at the end that were not given are dropped, unless a list comes before them.
  std::vector<Meta> Flattened(const Meta& filler) const {
    std::vector<Meta> metas;
    std::size_t kept = 0;
    bool follows_list = false;
    for (std::size_t i = 0; i < given_.size(); ++i) {
      metas.insert(metas.end(), given_[i].begin(), given_[i].end());
      if (given_[i].empty()) metas.push_back(filler);
      if (!given_[i].empty() || follows_list) kept = metas.size();
      follows_list |= defs_[i].is_list;
    }
    metas.resize(kept);
    return metas;
  }

 private:
  const std::vector<Def>& defs_;
  std::vector<std::vector<Meta>> given_;
};

}  // namespace

Signature SignatureOf(std::string_view op, List<Input> inputs, List<Attribute> attributes,
                      List<Tensor*> outputs) {
  Signature signature{std::string(op)};
  for (const Input& input : inputs) signature.inputs.push_back(input.meta());
  for (const auto& [name, value] : attributes) {
    if (!signature.attributes.emplace(name, value).second)
      Reject(op, ": attribute '", name, "' is given twice");
  }
  for (const Tensor* output : outputs) {
    if (output == nullptr) {
      signature.outputs.emplace_back(TensorMeta::Absent());
    } else {
      signature.outputs.push_back(output->defined() ? std::optional(output->meta()) : std::nullopt);
    }
  }
  return signature;
}

std::string ToString(const Signature& signature) {
  OpDef op = GlobalRegistry().FindOp(signature.op);
  ExpandInputList(op, signature.inputs.size());
  ExpandOutputList(op, signature.outputs.size());
  const auto first = std::ranges::find_if(signature.inputs, &TensorMeta::is_tensor);
  const Device device = first == signature.inputs.end() ? Device::Cpu() : first->device;
  std::string text = StrCat(op.name, " device=", device);
  const auto append = [&](const auto& defs, std::size_t index, const TensorMeta& meta) {
    text += StrCat(" ", index < defs.size() ? defs[index].name : "extra", "=", meta);
    if (meta.is_tensor() && meta.device != device) text += StrCat("@", meta.device);
  };
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].is_absent() || (i < op.inputs.size() && op.inputs[i].is_list))
      append(op.inputs, i, signature.inputs[i]);
  }
  for (const auto& [name, value] : signature.attributes) text += StrCat(" ", name, "=", value);
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    if (const auto& output = signature.outputs[i]) append(op.outputs, i, *output);
  }
  return text;
}

Signature ParseProblem(std::string_view problem) {
  const std::vector<std::string> words = WordsOf(problem);
  if (words.empty()) Reject("the problem string is empty");
  Signature signature{words.front()};
  const OpDef& op = GlobalRegistry().FindOp(signature.op);
  Device device;
  std::set<std::string> names;
  OperandsByName<InputDef, TensorMeta> inputs(op.inputs);
  OperandsByName<OutputDef, std::optional<TensorMeta>> outputs(op.outputs);
  bool has_operands = false;
  for (const std::string& word : std::span(words).subspan(1)) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos)
      Reject("expected name=value in the problem string, got '", word, "'");
    const std::string name = word.substr(0, equals);
    const std::string value = word.substr(equals + 1);
    if (!names.insert(name).second) Reject("'", name, "' is given twice in the problem string");
    if (name == "device") {
      if (has_operands) Reject("device= must come before the operands");
      device = ParseDevice(value);
    } else if (inputs.Place(name, value, device, TensorMeta::Absent()) ||
               outputs.Place(name, value, device, std::nullopt)) {
      has_operands = true;
    } else {
      signature.attributes[name] = ParseAttribute(op, name, value);
    }
  }
  signature.inputs = inputs.Flattened(TensorMeta::Absent());
  signature.outputs = outputs.Flattened(std::nullopt);
  return signature;
}

}  // namespace phi::inline v1
