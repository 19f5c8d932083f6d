// Quantized models. The operator form is spelled out in the QDQ form, which the graph then fuses.
#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

bool IsByte(std::optional<DType> dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

int AxisOf(const Conversion& c) {
  const bool is_per_tensor = NumElements(c.shape(c.input(1))) == 1;
  return is_per_tensor ? 0
                       : Conversion::DimOf(c.node.Integer("axis", 1), c.shape(c.input()).size());
}

// `x` by the scale at input `scale`, and the zero point after it, to the node's own dtype.
Value Quantized(Conversion& c, Value x, std::size_t scale, int axis = 0) {
  const Value zero_point =
      c.input(scale + 1) ? c.input(scale + 1) : c.Filled({}, c.node.outputs[0].dtype.value(), 0);
  return c.Apply("quantize_affine", {x, c.input(scale), zero_point}, {{"quant_axis", axis}});
}

// The input at `index`, by the two that follow it.
Value Dequantized(Conversion& c, std::size_t index, int axis = 0) {
  return c.Apply("dequantize_affine", {c.input(index), c.input(index + 1), c.input(index + 2)},
                 {{"quant_axis", axis}});
}

Values QuantizeLinear(Conversion& c) { return {Quantized(c, c.input(), 1, AxisOf(c))}; }

Values DequantizeLinear(Conversion& c) {
  if (IsByte(c.dtype(c.input()))) return {Dequantized(c, 0, AxisOf(c))};
  // The int32 of a bias.
  Dims shape = Dims::Filled(c.shape(c.input()).size(), 1);
  if (!shape.empty()) shape[AxisOf(c)] = NumElements(c.shape(c.input(1)));
  const auto real = [&](Value x) { return c.Cast(x, DType::kFloat32); };
  const Value steps =
      c.input(2) ? c.Apply("subtract", {c.input(), c.Reshape(c.input(2), shape)}) : c.input();
  return {c.Cast(c.Apply("multiply", {real(steps), real(c.Reshape(c.input(1), shape))}),
                 c.dtype(c.input(1)))};
}

std::string LinearRefusal(const Node& node) {
  const bool quantizes = node.op == "QuantizeLinear";
  const std::optional<DType> whole = (quantizes ? node.outputs : node.inputs)[0].dtype;
  const std::optional<DType> real = (quantizes ? node.inputs : node.outputs)[0].dtype;
  if (node.Integer("block_size") != 0) return "it has a scale for each block";
  if (real != node.inputs[1].dtype || node.Integer("precision") != 0)
    return "its scale has another type than its real numbers";
  return IsByte(whole) || (!quantizes && whole == DType::kInt32) ? "" : "it is not of 8 bits";
}

// The range that is measured includes 0, so that padding is exact.
Values DynamicQuantizeLinear(Conversion& c) {
  const bool is_empty = NumElements(c.shape(c.input())) == 0;
  const auto bound = [&](const char* extreme, const char* with_zero) {
    return is_empty ? c.Filled({}, DType::kFloat32, 0)
                    : c.Apply(with_zero, {c.Apply(extreme, {c.input()}), c.Number(0)});
  };
  const Value low = bound("min", "minimum");
  const Value range = c.Apply("subtract", {bound("max", "maximum"), low});
  const Value scale =
      c.Apply("where", {c.Apply("equal", {range, c.Number(0)}), c.Filled({}, DType::kFloat32, 1),
                        c.Apply("divide", {range, c.Number(UINT8_MAX)})});
  const Value zero_point =
      c.Apply("quantize_affine", {c.Apply("abs", {low}), scale, c.Filled({}, DType::kUInt8, 0)});
  return {c.Apply("quantize_affine", {c.input(), scale, zero_point}), scale, zero_point};
}

Values MatMulInteger(Conversion& c) {
  return c.Call("qlinear_matmul", {c.input(), c.input(1), {}, {}, {}, {}, c.input(2), c.input(3)},
                {{"out_dtype", DType::kInt32}});
}

Values ConvInteger(Conversion& c) {
  const auto attributes = ConvAttributes(c, c.input(1), {"out_dtype", DType::kInt32});
  return c.Call(c.shape(c.input()).size() == 3 ? "qlinear_conv1d" : "qlinear_conv2d",
                {c.input(), c.input(1), {}, {}, {}, {}, c.input(2), c.input(3)}, attributes);
}

// A product's sums count in steps of both scales, and so does its bias.
Value BiasAt(Conversion& c, std::size_t index) {
  if (!c.input(index)) return {};
  return c.Apply("multiply", {c.Cast(c.input(index), DType::kFloat32),
                              c.Apply("multiply", {c.input(1), c.input(4)})});
}

Values QLinearConv(Conversion& c) {
  Conversion plain = c.With({Dequantized(c, 0), Dequantized(c, 3), BiasAt(c, 8)});
  return {Quantized(c, AllConverters().at("Conv").convert(plain).front(), 6)};
}

Values QLinearMatMul(Conversion& c) {
  const Value y = Dequantized(c, 3, c.shape(c.input(3)).size() - 1);
  return {Quantized(c, c.Apply("matmul", {Dequantized(c, 0), y}), 6)};
}

Values QGemm(Conversion& c) {
  const bool transposes = c.node.Integer("transB") != 0;
  Value y = c.Apply("matmul", {Dequantized(c, 0), Dequantized(c, 3, transposes ? 0 : 1)},
                    {{"transpose_x", c.node.Integer("transA") != 0}, {"transpose_y", transposes}});
  if (c.input(6)) y = c.Apply("add", {y, BiasAt(c, 6)});
  if (const float alpha = c.node.Get("alpha", 1.0F); alpha != 1)
    y = c.Apply("multiply", {y, c.Number(alpha)});
  return {c.input(7) ? Quantized(c, y, 7) : y};
}

// The runtime's own ops, which are the float op of that name between the bytes and the scales.
Values QLinear(const char* op, std::size_t operands, Conversion& c) {
  Values reals;
  for (std::size_t i = 0; i < operands; ++i) reals.push_back(Dequantized(c, 3 * i));
  Conversion plain = c.With(reals);
  return {Quantized(c, AllConverters().at(op).convert(plain).front(), 3 * operands)};
}

Values QLinearConcat(Conversion& c) {
  Values reals;
  for (std::size_t i = 2; i < c.inputs.size(); i += 3) reals.push_back(Dequantized(c, i));
  return {Quantized(c, c.Apply("concat", reals, {{"axis", c.node.Integer("axis")}}), 0)};
}

// ONNX lets such a sum wrap, and the library refuses it.
bool MayOverflow(const Node& node) {
  constexpr std::int64_t kMaxTerms = INT32_MAX / (255 * 255);
  if (node.inputs[1].constant == nullptr) return false;
  const Dims shape = ViewOf(node.inputs[1].constant).shape();
  if (node.op == "ConvInteger") return Conversion::Product(shape, 1) > kMaxTerms;
  return !shape.empty() && shape[std::max(shape.size() - 2, 0)] > kMaxTerms;
}

std::string ProductRefusal(const Node& node) {
  const bool has_scales = !node.op.ends_with("Integer");
  const int rank = node.inputs[has_scales ? 3 : 1].RankOr(0);
  if (node.op.find("Conv") != std::string::npos && rank != 3 && rank != 4)
    return "its filter is not known to have 1 or 2 spatial dims";
  for (const std::size_t input : has_scales ? Integers{1, 2, 4, 5} : Integers{2, 3}) {
    if (node.has_input(input) && node.inputs[input].RankOr(0) > 1)
      return "it has scales or zero points for each matrix";
  }
  if (!has_scales) return MayOverflow(node) ? "its sums may not fit in int32" : "";
  return node.inputs[1].dtype != DType::kFloat32 ? "its scales are not float32" : "";
}

std::string QLinearRefusal(const Node& node) {
  // The quantized op counts the overhang in its mean, and the float op does not.
  if (node.Integer("ceil_mode") != 0 && node.Integer("count_include_pad") != 0)
    return "it has ceil_mode and count_include_pad together";
  return node.Integer("channels_last") != 0 ? "its channels are last" : "";
}

}  // namespace

void AddQuantizedConverters(Converters& converters) {
  using enum Converter::Takes;
  converters["QuantizeLinear"] = {.convert = QuantizeLinear, .refusal = LinearRefusal};
  converters["DequantizeLinear"] = {DequantizeLinear, kNumbers, SIZE_MAX, LinearRefusal};
  converters["DynamicQuantizeLinear"] = {DynamicQuantizeLinear};
  for (const auto& [name, convert] : {std::pair("MatMulInteger", &MatMulInteger),
                                      {"ConvInteger", ConvInteger},
                                      {"QLinearConv", QLinearConv},
                                      {"QLinearMatMul", QLinearMatMul},
                                      {"com.microsoft.QGemm", QGemm}})
    converters[name] = {convert, kNumbers, SIZE_MAX, ProductRefusal, /*is_heavy=*/true};
  for (const auto& [op, operands] : {std::pair("Add", 2),
                                     {"Mul", 2},
                                     {"Sigmoid", 1},
                                     {"LeakyRelu", 1},
                                     {"GlobalAveragePool", 1},
                                     {"AveragePool", 1}})
    converters[std::string("com.microsoft.QLinear") + op] = {std::bind_front(QLinear, op, operands),
                                                             kNumbers, SIZE_MAX, QLinearRefusal};
  converters["com.microsoft.QLinearConcat"] = {QLinearConcat};
}

}  // namespace phi::ort
