#include "phi/infermeta/chain.h"

#include <charconv>

#include "phi/core/text.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/quantize.h"
#include "phi/infermeta/reduce.h"

namespace phi::inline v1 {
namespace {

using Kind = ChainOperand::Kind;

// expression := call (';' call)*      call := name '(' operand (',' operand)* ')'
// operand := call | 'x' input | 't' earlier statement | number
class Parser {
 public:
  Parser(std::string_view text, std::size_t inputs) : rest_(text), inputs_(inputs) {}

  std::vector<ChainStep> Parse() {
    do {
      const std::string_view name = Word();
      if (!Take('(')) Fail("a call such as add(x0,x1)", name);
      statements_.push_back(Call(name));
    } while (Take(';'));
    if (!rest_.empty()) Fail("';' or the end", rest_);
    return steps_;
  }

 private:
  static constexpr std::string_view kSpaces = " \t\r\n";

  [[noreturn]] static void Fail(std::string_view expected, std::string_view found) {
    Reject("the expression needs ", expected, " where it has '", found.substr(0, 40), "'");
  }

  void SkipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size()));
  }

  bool Take(char mark) {
    SkipSpaces();
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view Word() {
    SkipSpaces();
    const std::string_view word = rest_.substr(0, rest_.find_first_of("(),; \t\r\n"));
    rest_.remove_prefix(word.size());
    return word;
  }

  template <class Number>
  static Number Read(std::string_view text, std::string_view word) {
    Number number{};
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || stop != text.data() + text.size())
      Fail("an input, an earlier result, a number or a call", word);
    return number;
  }

  ChainOperand Operand() {
    const std::string_view word = Word();
    if (Take('(')) return Call(word);
    if (!word.starts_with('x') && !word.starts_with('t'))
      return {Kind::kNumber, 0, static_cast<float>(Read<double>(word, word))};
    const auto index = Read<std::size_t>(word.substr(1), word);
    if (word.starts_with('t')) {
      if (index >= statements_.size()) Reject("the expression reads ", word, " before it is set");
      return statements_[index];
    }
    if (index >= inputs_)
      Reject("the expression reads ", word, ", but there are ", inputs_, " inputs");
    return {Kind::kInput, static_cast<int>(index)};
  }

  ChainOperand Call(std::string_view name) {
    const auto* function = std::ranges::find(kChainFunctions, name, &ChainFunction::op);
    if (function == kChainFunctions.end()) {
      std::vector<std::string> names(kChainFunctions.size());
      std::ranges::transform(kChainFunctions, names.begin(), &ChainFunction::op);
      Reject("a chain cannot call '", name, "' (it has ", Join(names), ")",
             Suggestion(name, names));
    }
    if (++calls_ > kMaxChainSteps) Reject("a chain has at most ", kMaxChainSteps, " calls");
    ChainStep step{static_cast<int>(function - kChainFunctions.begin()), {}};
    for (int i = 0; i < function->arity(); ++i) {
      step.operands[i] = Operand();
      if (!Take(i + 1 < function->arity() ? ',' : ')'))
        Fail(StrCat(function->arity(), " arguments of ", name, " and then ')'"), rest_);
    }
    steps_.push_back(step);
    return {Kind::kStep, static_cast<int>(steps_.size()) - 1};
  }

  std::string_view rest_;
  std::size_t inputs_;
  int calls_ = 0;
  std::vector<ChainStep> steps_;
  std::vector<ChainOperand> statements_;
};

DType FloatDType(const AttributeMap& attributes, const char* name, DType usual) {
  return attributes.at(name).name() == "undefined" ? usual : FloatDTypeOf(attributes, name);
}

// Between steps every value is a float, so bytes enter and leave only by the affine functions.
void CheckBytes(const std::vector<ChainStep>& steps, List<TensorMeta> inputs, DType result) {
  for (const ChainStep& step : steps) {
    const std::string_view op = kChainFunctions[step.function].op;
    if (&step == &steps.back() && IsByte(result) && op != "quantize_affine")
      Reject("quantize_affine must be the last call of a chain whose dtype is ", result);
    for (int i = 0; i < kMaxChainArity; ++i) {
      const ChainOperand& operand = step.operands[i];
      if (operand.kind == Kind::kInput && IsByte(inputs[operand.index].dtype) &&
          (!op.ends_with("affine") || i == 1))
        Reject("x", operand.index, " holds bytes, which ", op,
               " cannot read there; dequantize_affine gives floats");
    }
  }
}

}  // namespace

std::vector<ChainStep> ParseChain(std::string_view expression, std::size_t inputs) {
  if (inputs > kMaxChainInputs)
    Reject("a chain has at most ", kMaxChainInputs, " inputs, got ", inputs);
  return Parser(expression, inputs).Parse();
}

TensorMeta InferChain(List<TensorMeta> inputs, const AttributeMap& attributes) {
  ParseChain(attributes.at("expression").name(), inputs.size());
  TensorMeta out = InferElementwise(inputs, attributes);
  out.dtype = FloatDType(attributes, "dtype", out.dtype);
  return out;
}

std::vector<TensorMeta> InferSummedChain(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta out = InferChain(
      inputs, {{"expression", attributes.at("expression")}, {"dtype", attributes.at("dtype")}});
  TensorMeta sum = InferMean({out}, {{"axis", attributes.at("sum_axis")}, {"keepdim", true}})[0];
  sum.dtype = FloatDType(attributes, "sum_dtype", out.dtype);
  return {out, sum};
}

TensorMeta InferQuantizedChain(List<TensorMeta> inputs, const AttributeMap& attributes) {
  TensorMeta out = InferElementwise(inputs, attributes);
  out.dtype = ParseDType(attributes.at("dtype").name());
  const auto check = [](std::string_view name, DType dtype) {
    if (!IsByte(dtype) && ComputeDType(dtype) != DType::kFloat32)
      Reject(name, " must be int8, uint8, float32, float16 or bfloat16, got ", dtype);
  };
  check("dtype", out.dtype);
  for (const TensorMeta& input : inputs) check("each input", input.dtype);
  CheckBytes(ParseChain(attributes.at("expression").name(), inputs.size()), inputs, out.dtype);
  return out;
}

}  // namespace phi::inline v1
