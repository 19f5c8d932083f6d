// Reductions, and the ops that divide a line by one.
#include <cmath>

#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

// Before operator set 13, the dims from the axis on are one line.
Values Softmax(Conversion& c) {
  const Dims shape = c.shape(c.input());
  const int dim =
      Conversion::DimOf(c.node.Integer("axis", c.node.version >= 13 ? -1 : 1), shape.size());
  if (c.node.version >= 13 || dim + 1 == shape.size())
    return c.Call("softmax", c.inputs, {{"axis", dim}});
  const Value lines =
      c.Reshape(c.input(), {Conversion::Product(shape, 0, dim), Conversion::Product(shape, dim)});
  return {c.Reshape(c.Apply("softmax", {lines}), shape)};
}

// `of_nothing` is the result over an empty axis.
Values Reduce(const char* op, double of_nothing, Conversion& c) {
  const Integers axes = c.ListOf("axes", 1);
  if (axes.empty() && c.node.Integer("noop_with_empty_axes") != 0) return {c.input()};
  const bool is_empty = NumElements(c.shape(c.input())) == 0;
  const Value y = c.Apply(is_empty ? "sum" : op, {c.input()},
                          {{"axis", axes}, {"keepdim", c.node.Integer("keepdims", 1) != 0}});
  return {is_empty ? c.Filled(c.shape(y), c.dtype(y), of_nothing) : y};
}

// A 16-bit number's square may be out of its range.
Value Widened(Conversion& c, Value x) {
  return IsHalf(c.dtype(x)) ? c.Cast(x, DType::kFloat32) : x;
}

// after(sum(before(x))). Either op may be null.
Values SumBetween(const char* before, const char* after, Conversion& c) {
  const auto apply = [&](const char* op, Value x) { return op != nullptr ? c.Apply(op, {x}) : x; };
  Conversion terms = c.With({apply(before, Widened(c, c.input())), c.input(1)});
  return {c.Cast(apply(after, Reduce("sum", 0, terms).front()), c.dtype(c.input()))};
}

// A line of zeros stays zeros.
Values LpNormalization(Conversion& c) {
  const bool is_euclidean = c.node.Integer("p", 2) == 2;
  const Value x = Widened(c, c.input());
  Value norm = c.Apply("sum", {c.Apply(is_euclidean ? "square" : "abs", {x})},
                       {{"axis", c.node.Integer("axis", -1)}, {"keepdim", true}});
  if (is_euclidean) norm = c.Apply("sqrt", {norm});
  norm = c.Apply("where", {c.Apply("equal", {norm, c.Number(0)}), c.Number(1), norm});
  return {c.Cast(c.Apply("divide", {x, norm}), c.dtype(c.input()))};
}

Values ArgExtreme(const char* op, Conversion& c) {
  return c.Call(
      op, c.inputs,
      {{"axis", c.node.Integer("axis")}, {"keepdims", c.node.Integer("keepdims", 1) != 0}});
}

std::string ArgRefusal(const Node& node) {
  return node.Integer("select_last_index") != 0 ? "it selects the last index" : "";
}

}  // namespace

void AddReductionConverters(Converters& converters) {
  converters["LpNormalization"] = {LpNormalization};
  converters["Softmax"] = {Softmax};
  for (const auto& [name, before, after] :
       {std::tuple<const char*, const char*, const char*>{"ReduceL1", "abs", nullptr},
        {"ReduceL2", "square", "sqrt"},
        {"ReduceSumSquare", "square", nullptr},
        {"ReduceLogSum", nullptr, "log"}})
    converters[name] = {.convert = std::bind_front(SumBetween, before, after), .host_inputs = 1};
  converters["ReduceSum"] = {.convert = std::bind_front(Reduce, "sum", 0), .host_inputs = 1};
  converters["ReduceMean"] = {.convert = std::bind_front(Reduce, "mean", NAN), .host_inputs = 1};
  converters["ReduceMax"] = {.convert = std::bind_front(Reduce, "max", -INFINITY),
                             .host_inputs = 1};
  converters["ReduceMin"] = {.convert = std::bind_front(Reduce, "min", INFINITY), .host_inputs = 1};
  converters["ArgMax"] = {.convert = std::bind_front(ArgExtreme, "argmax"), .refusal = ArgRefusal};
  converters["ArgMin"] = {.convert = std::bind_front(ArgExtreme, "argmin"), .refusal = ArgRefusal};
}

}  // namespace phi::ort
