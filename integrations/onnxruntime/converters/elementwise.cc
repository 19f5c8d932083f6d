// Arithmetic, logic and activations.
#include <cmath>

#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

using enum Converter::Takes;

struct Rename {
  const char* onnx;
  const char* op;
  Converter::Takes takes = kFloats;
  /// Pairs of ONNX's name for a float attribute and ours. The runtime fills in their defaults.
  std::array<std::pair<const char*, const char*>, 2> attributes = {};
};

constexpr auto kRenames = std::to_array<Rename>({
    {"Abs", "abs", kNumbers},
    {"Add", "add", kNumbers},
    {"And", "logical_and", kAnything},
    {"Ceil", "ceil"},
    {"Cos", "cos"},
    {"Elu", "elu", kFloats, {{{"alpha", "alpha"}}}},
    {"Equal", "equal", kAnything},
    {"Erf", "erf"},
    {"Exp", "exp"},
    {"Floor", "floor"},
    {"Greater", "greater_than", kNumbers},
    {"GreaterOrEqual", "greater_equal", kNumbers},
    {"HardSigmoid", "hardsigmoid", kFloats, {{{"alpha", "slope"}, {"beta", "offset"}}}},
    {"HardSwish", "hardswish"},
    {"IsNaN", "isnan"},
    {"LeakyRelu", "leaky_relu", kFloats, {{{"alpha", "negative_slope"}}}},
    {"Less", "less_than", kNumbers},
    {"LessOrEqual", "less_equal", kNumbers},
    {"Log", "log"},
    {"Mish", "mish"},
    {"Mul", "multiply", kNumbers},
    {"Not", "logical_not", kAnything},
    {"Or", "logical_or", kAnything},
    {"Reciprocal", "reciprocal"},
    {"Relu", "relu", kNumbers},
    {"Round", "round"},
    {"Sigmoid", "sigmoid"},
    {"Sign", "sign", kNumbers},
    {"Sin", "sin"},
    {"Softplus", "softplus"},
    {"Sqrt", "sqrt"},
    {"Sub", "subtract", kNumbers},
    {"Tanh", "tanh"},
    {"Where", "where", kAnything},
    {"Xor", "logical_xor", kAnything},
});

Values Renamed(const Rename& rename, Conversion& c) {
  std::vector<Attribute> attributes;
  for (const auto& [theirs, ours] : rename.attributes) {
    if (theirs != nullptr)
      attributes.push_back({ours, std::get<float>(c.node.attributes.at(theirs))});
  }
  return c.Call(rename.op, c.inputs, attributes);
}

Values Variadic(const char* op, Conversion& c) {
  Value result = c.input();
  for (const Value next : std::span(c.inputs).subspan(1)) result = c.Apply(op, {result, next});
  return {result};
}

// Integers are divided towards zero.
Values Div(Conversion& c) {
  if (KindOf(c.dtype(c.input())) == DTypeKind::kFloat) return c.Call("divide", c.inputs);
  const Value below = c.Apply("floor_divide", c.inputs);
  const Value is_negative = c.Apply("less_than", {below, c.Number(0)});
  const Value is_inexact = c.Apply("not_equal", {c.Apply("remainder", c.inputs), c.Number(0)});
  return c.Call("add",
                {below, c.Cast(c.Apply("logical_and", {is_negative, is_inexact}), c.dtype(below))});
}

Values Pow(Conversion& c) {
  return c.Call("elementwise_pow", {c.input(), c.Cast(c.input(1), c.dtype(c.input()))});
}

Values Neg(Conversion& c) { return c.Call("multiply", {c.input(), c.Number(-1)}); }

Values PRelu(Conversion& c) {
  const Value negative =
      c.Apply("multiply", {c.Apply("minimum", {c.input(), c.Number(0)}), c.input(1)});
  return c.Call("add", {c.Apply("relu", {c.input()}), negative});
}

Values Mean(Conversion& c) {
  return c.Call("divide", {Variadic("add", c).front(), c.Number(std::ssize(c.inputs))});
}

Values Selu(Conversion& c) {
  const Value y = c.Apply("elu", c.inputs, {{"alpha", c.node.Get("alpha", 1.6732632F)}});
  return c.Call("multiply", {y, c.Number(c.node.Get("gamma", 1.050701F))});
}

Values Softsign(Conversion& c) {
  return c.Call("divide", {c.input(), c.Apply("add", {c.Apply("abs", c.inputs), c.Number(1)})});
}

Values Gelu(Conversion& c) {
  return c.Call("gelu", c.inputs, {{"approximate", c.node.Text("approximate") == "tanh"}});
}

Values Clip(Conversion& c) {
  const auto is_known = [&](Value bound) { return !bound || c.is_constant(bound); };
  if (is_known(c.input(1)) && is_known(c.input(2)) &&
      KindOf(c.dtype(c.input())) == DTypeKind::kFloat) {
    const double low = c.input(1) ? c.RealsAt(1).at(0) : c.node.Get("min", -INFINITY);
    const double high = c.input(2) ? c.RealsAt(2).at(0) : c.node.Get("max", INFINITY);
    if (low <= high) return c.Call("clip", {c.input()}, {{"min", low}, {"max", high}});
  }
  const Value raised = c.input(1) ? c.Apply("maximum", {c.input(), c.input(1)}) : c.input();
  return {c.input(2) ? c.Apply("minimum", {raised, c.input(2)}) : raised};
}

Values Cast(Conversion& c) { return {c.Cast(c.input(), c.node.outputs[0].dtype.value())}; }

}  // namespace

void AddElementwiseConverters(Converters& converters) {
  for (const Rename& rename : kRenames)
    converters[rename.onnx] = {std::bind_front(Renamed, rename), rename.takes};
  converters["Max"] = {std::bind_front(Variadic, "maximum"), kNumbers};
  converters["Min"] = {std::bind_front(Variadic, "minimum"), kNumbers};
  converters["Sum"] = {std::bind_front(Variadic, "add")};
  converters["Mean"] = {Mean};
  converters["Selu"] = {Selu};
  converters["Softsign"] = {Softsign};
  converters["Div"] = {Div, kNumbers};
  converters["Pow"] = {Pow};
  converters["Neg"] = {Neg, kNumbers};
  converters["PRelu"] = {PRelu};
  converters["Gelu"] = {Gelu};
  converters["Clip"] = {Clip, kNumbers};
  converters["Cast"] = {Cast, kAnything};
}

}  // namespace phi::ort
