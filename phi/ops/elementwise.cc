#include <cmath>
#include <limits>

#include "phi/core/text.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/elementwise.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

using Metas = std::vector<TensorMeta>;

constexpr auto kSummaries = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"add", "x + y."},
    {"subtract", "x - y."},
    {"multiply", "x * y."},
    {"divide", "x / y, in floats."},
    {"floor_divide", "x / y, rounded down."},
    {"remainder", "What floor_divide leaves, with the sign of y."},
    {"elementwise_pow", "x to the power y."},
    {"maximum", "The larger of x and y, or NaN if either is."},
    {"minimum", "The smaller of x and y, or NaN if either is."},
    {"fmax", "The larger of x and y, ignoring NaN."},
    {"fmin", "The smaller of x and y, ignoring NaN."},
    {"heaviside", "0 where x < 0, y where x is 0, and 1 where x > 0."},
    {"atan2", "The angle whose tangent is x / y."},
    {"equal", "x == y."},
    {"not_equal", "x != y."},
    {"less_than", "x < y."},
    {"less_equal", "x <= y."},
    {"greater_than", "x > y."},
    {"greater_equal", "x >= y."},
    {"logical_and", "Whether both x and y are nonzero."},
    {"logical_or", "Whether x or y is nonzero."},
    {"logical_xor", "Whether just one of x and y is nonzero."},
    {"logical_not", "Whether x is zero."},
    {"bitwise_and", "x & y."},
    {"bitwise_or", "x | y."},
    {"bitwise_xor", "x ^ y."},
    {"bitwise_not", "~x."},
    {"bitwise_left_shift", "x << y."},
    {"bitwise_right_shift", "x >> y."},
    {"where", "x where the condition holds, and y elsewhere."},
    {"cast", "x in another dtype."},
    {"scale", "x * scale + bias."},
    {"clip", "x, held between min and max."},
    {"abs", "The magnitude of x."},
    {"exp", "e to the power x."},
    {"log", "The natural logarithm of x."},
    {"sqrt", "The square root of x."},
    {"rsqrt", "1 / sqrt(x)."},
    {"sigmoid", "1 / (1 + exp(-x))."},
    {"tanh", "The hyperbolic tangent of x."},
    {"relu", "max(x, 0)."},
    {"leaky_relu", "x, times negative_slope where it is below 0."},
    {"silu", "x * sigmoid(x)."},
    {"gelu", "x times the normal distribution function at x."},
    {"hardswish", "x * clip(x + 3, 0, 6) / 6."},
    {"hardsigmoid", "clip(x * slope + offset, 0, 1)."},
    {"relu6", "clip(x, 0, 6)."},
    {"elu", "x where it is above 0, and alpha * expm1(x) elsewhere."},
    {"softplus", "log1p(exp(beta * x)) / beta, or x where beta * x is above threshold."},
    {"mish", "x * tanh(softplus(x))."},
    {"prelu", "x, times alpha where it is below 0."},
    {"floor", "x, rounded down."},
    {"ceil", "x, rounded up."},
    {"round", "x, rounded to so many decimals, with ties to the even neighbour."},
    {"sign", "-1, 0 or 1, by the sign of x."},
    {"square", "x * x."},
    {"reciprocal", "1 / x."},
    {"pow", "x to the power of the attribute y."},
    {"log1p", "log(1 + x), accurate near 0."},
    {"expm1", "exp(x) - 1, accurate near 0."},
    {"erf", "The error function of x."},
    {"sin", "The sine of x."},
    {"cos", "The cosine of x."},
    {"isnan", "Whether x is NaN."},
    {"isinf", "Whether x is infinite."},
    {"isfinite", "Whether x is neither NaN nor infinite."},
});

// Adds `op` with its summary, and a sample in which every input has one shape.
void Define(Registry& registry, OpDef op) {
  op.summary = op.forward_op.empty()
                   ? std::string(std::ranges::find(kSummaries, op.name,
                                                   [](auto entry) { return entry.first; })
                                     ->second)
                   : StrCat("The ", op.name.ends_with("_double_grad") ? "second " : "",
                            "gradient of ", op.forward_op, ".");
  std::vector<std::string> inputs;
  inputs.reserve(op.inputs.size());
  const DType dtype = op.name.starts_with("bitwise") ? DType::kInt32 : DType::kFloat32;
  for (const InputDef& input : op.inputs)
    inputs.push_back(
        StrCat(input.name, "=", input.role == InputRole::kFixed ? DType::kBool : dtype, "[8,8]"));
  if (op.samples.empty()) op.samples = {Join(inputs, " ")};
  registry.AddOp(std::move(op));
}

AttributeDef Axis() { return {"axis", AttributeType::kInteger, -1}; }

Metas InferSame(List<TensorMeta> inputs, const AttributeMap& attributes) {
  return {InferElementwise(inputs, attributes)};
}

Metas InferBool(List<TensorMeta> inputs, const AttributeMap& attributes) {
  TensorMeta out = InferElementwise(inputs, attributes);
  out.dtype = DType::kBool;
  return {out};
}

void RequireCondition(const TensorMeta& condition) {
  if (condition.dtype != DType::kBool) Reject("'condition' must be bool, got ", condition.dtype);
}

OpDef Binary(std::string name, Promotion promotion, std::vector<std::string> aliases = {}) {
  return {.name = std::move(name),
          .aliases = std::move(aliases),
          .inputs = {{"x"}, {"y"}},
          .outputs = {{"out"}},
          .attributes = {Axis()},
          .infer_meta = InferSame,
          .promotion = promotion,
          .elementwise = true};
}

OpDef Unary(std::string name, std::vector<AttributeDef> attributes = {}) {
  return {.name = std::move(name),
          .inputs = {{"x"}},
          .outputs = {{"out"}},
          .attributes = std::move(attributes),
          .infer_meta = InferSame,
          .elementwise = true};
}

OpDef WithIntegersAs(DType dtype, OpDef op) {
  op.integers_as = dtype;
  return op;
}

// An op with the attributes, promotion and mixed-precision list of `forward`.
OpDef DerivedFrom(const OpDef& forward, const std::string& suffix) {
  OpDef op = forward;
  op.name += suffix;
  for (std::string& alias : op.aliases) alias += suffix;
  op.forward_op = forward.name;
  op.samples.clear();
  return op;
}

// Takes the forward op's inputs, which end with x and y, then `followers`.
OpDef BinaryGrad(const OpDef& forward, const std::vector<std::string>& followers = {"out_grad"}) {
  OpDef op = DerivedFrom(forward, "_grad");
  const auto y = static_cast<int>(forward.inputs.size()) - 1;
  for (const std::string& name : followers) op.inputs.push_back(Follower(name));
  op.outputs = {{"x_grad", y - 1}, {"y_grad", y}};
  op.infer_meta = [infer = forward.infer_meta, followers, y](List<TensorMeta> inputs,
                                                             const AttributeMap& attributes) {
    const Dims shape = infer(inputs.first(y + 1), attributes).front().shape;
    for (std::size_t i = 0; i < followers.size(); ++i)
      RequireShape(followers[i], inputs[y + 1 + i], shape);
    return Metas{InferGradientOf(inputs[y - 1]), InferGradientOf(inputs[y])};
  };
  return op;
}

// Takes `saved`, the forward op's input or output or both, and then out_grad.
OpDef UnaryGrad(const OpDef& forward, const std::vector<std::string>& saved) {
  OpDef op = DerivedFrom(forward, "_grad");
  op.inputs.clear();
  for (const std::string& name : saved) op.inputs.push_back(Follower(name));
  op.inputs.push_back(Follower("out_grad"));
  op.inputs.front().role = InputRole::kData;
  op.outputs = {{"x_grad", 0}};
  op.infer_meta = [defs = op.inputs](List<TensorMeta> inputs, const AttributeMap&) {
    if (!inputs[0].is_tensor()) Reject("input '", defs[0].name, "' must be a tensor, got a scalar");
    for (std::size_t i = 1; i < inputs.size(); ++i)
      RequireShape(defs[i].name, inputs[i], inputs[0].shape);
    return Metas{InferGradientOf(inputs[0])};
  };
  return op;
}

// Checks the last two inputs, grad_x_grad and grad_y_grad, and describes grad_out_grad.
TensorMeta InferTangent(List<TensorMeta> inputs, const TensorMeta& y, const TensorMeta& grad_out,
                        const AttributeMap& attributes) {
  RequireShape("grad_y_grad", inputs.back(), y.shape);
  RequireShape("grad_out", grad_out, BroadcastOperands(inputs, BroadcastAxis(attributes)).shape);
  return InferGradientOf(grad_out);
}

OpDef DoubleGrad(const OpDef& forward, std::vector<InputDef> inputs, std::vector<OutputDef> outputs,
                 InferMetaFunction infer) {
  OpDef op = DerivedFrom(forward, "_double_grad");
  op.inputs = std::move(inputs);
  op.inputs.push_back(Follower("grad_x_grad", true));
  op.inputs.push_back(Follower("grad_y_grad", true));
  op.outputs = std::move(outputs);
  op.infer_meta = std::move(infer);
  return op;
}

void DefineDoubleGrads(Registry& registry) {
  for (const char* name : {"add", "subtract"}) {
    Define(registry,
           DoubleGrad(registry.FindOp(name), {Follower("y"), {"grad_out"}}, {{"grad_out_grad", 1}},
                      [](List<TensorMeta> in, const AttributeMap& attributes) {
                        return Metas{InferTangent(in, in[0], in[1], attributes)};
                      }));
  }
  Define(registry, DoubleGrad(registry.FindOp("multiply"), {{"x"}, {"y"}, Follower("grad_out")},
                              {{"x_grad", 0}, {"y_grad", 1}, {"grad_out_grad", 2}},
                              [](List<TensorMeta> in, const AttributeMap& attributes) {
                                RequireShape("grad_x_grad", in[3], in[0].shape);
                                return Metas{InferGradientOf(in[0]), InferGradientOf(in[1]),
                                             InferTangent(in, in[1], in[2], attributes)};
                              }));
  Define(registry, DoubleGrad(registry.FindOp("divide"),
                              {{"y"}, {"out"}, Follower("grad_out"), Follower("grad_x", true)},
                              {{"y_grad", 0}, {"out_grad", 1}, {"grad_out_grad", 2}},
                              [](List<TensorMeta> in, const AttributeMap& attributes) {
                                RequireShape("out", in[1], in[2].shape);
                                return Metas{InferGradientOf(in[0]), InferGradientOf(in[1]),
                                             InferTangent(in, in[0], in[2], attributes)};
                              }));
}

void DefineArithmetic(Registry& registry) {
  constexpr Promotion kZeroDim = Promotion::kTableAndZeroDim;
  for (const OpDef& op :
       {Binary("add", kZeroDim, {"elementwise_add"}),
        Binary("subtract", kZeroDim, {"elementwise_sub"}),
        Binary("multiply", kZeroDim, {"elementwise_mul"}),
        Binary("remainder", kZeroDim, {"elementwise_mod"}), Binary("elementwise_pow", kZeroDim),
        Binary("maximum", Promotion::kTable, {"elementwise_max"}),
        Binary("minimum", Promotion::kTable, {"elementwise_min"}),
        Binary("fmax", Promotion::kTable, {"elementwise_fmax"}),
        Binary("fmin", Promotion::kTable, {"elementwise_fmin"}),
        Binary("heaviside", Promotion::kNone, {"elementwise_heaviside"}),
        WithIntegersAs(DType::kFloat64, Binary("atan2", Promotion::kTable))}) {
    Define(registry, op);
    Define(registry, BinaryGrad(op));
  }
  const OpDef divide =
      WithIntegersAs(DType::kFloat32, Binary("divide", kZeroDim, {"elementwise_div"}));
  Define(registry, divide);
  Define(registry, BinaryGrad(divide, {"out", "out_grad"}));
  Define(registry,
         Binary("floor_divide", Promotion::kTableAdmittingZeroDim, {"elementwise_floordiv"}));
  DefineDoubleGrads(registry);
}

void DefineLogic(Registry& registry) {
  const auto add_predicate = [&](OpDef op) {
    op.infer_meta = InferBool;
    Define(registry, std::move(op));
  };
  for (const char* name :
       {"equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"})
    add_predicate(Binary(name, Promotion::kTableAndZeroDim));
  for (const char* name : {"logical_and", "logical_or", "logical_xor"})
    add_predicate(Binary(name, Promotion::kTable));
  add_predicate(Unary("logical_not"));
  for (const char* name : {"isnan", "isinf", "isfinite"})
    add_predicate(WithIntegersAs(DType::kFloat32, Unary(name)));
  for (const char* name : {"bitwise_and", "bitwise_or", "bitwise_xor"})
    Define(registry, Binary(name, Promotion::kNone));
  Define(registry, Unary("bitwise_not"));
  for (const char* name : {"bitwise_left_shift", "bitwise_right_shift"}) {
    OpDef shift = Binary(name, Promotion::kNone);
    shift.attributes.push_back({"is_arithmetic", AttributeType::kBool, true});
    Define(registry, shift);
  }

  OpDef where = Binary("where", Promotion::kTable);
  where.inputs.insert(where.inputs.begin(), {"condition", InputRole::kFixed});
  where.attributes.clear();
  where.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    RequireCondition(inputs[0]);
    return InferSame(inputs, attributes);
  };
  Define(registry, where);
  Define(registry, BinaryGrad(where));
}

void DefineCast(Registry& registry) {
  OpDef cast = Unary("cast", {{"dtype", AttributeType::kName, DType::kFloat32}});
  cast.precision = PrecisionClass::kExempt;
  cast.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    TensorMeta out = DenseLike(inputs[0]);
    out.dtype = ParseDType(attributes.at("dtype").name());
    return Metas{out};
  };
  Define(registry, cast);

  // A cast back, so neither input is converted on the way in.
  OpDef grad = UnaryGrad(cast, {"x"});
  grad.inputs = {{"x", InputRole::kFixed}, {"out_grad"}};
  Define(registry, grad);
}

void RequireRealFor(const TensorMeta& x, const AttributeMap& attributes) {
  for (const auto& [name, value] : attributes) {
    if (KindOf(value.number().dtype()) == DTypeKind::kComplex &&
        KindOf(x.dtype) != DTypeKind::kComplex) {
      Reject("attribute '", name, "' is complex, but the input is ", x.dtype);
    }
  }
}

void DefineWithGrad(Registry& registry, const OpDef& op, const std::vector<std::string>& saved) {
  Define(registry, op);
  Define(registry, UnaryGrad(op, saved));
}

OpDef Inexact(std::string name, std::vector<AttributeDef> attributes = {}) {
  return WithIntegersAs(DType::kFloat32, Unary(std::move(name), std::move(attributes)));
}

OpDef InFloat32(OpDef op) {
  op.precision = PrecisionClass::kFloat32;
  return op;
}

void DefineUnary(Registry& registry) {
  const auto add = [&](const OpDef& op, const std::vector<std::string>& saved) {
    DefineWithGrad(registry, op, saved);
  };
  OpDef scale = Unary("scale", {{"scale", AttributeType::kNumber, 1.0},
                                {"bias", AttributeType::kNumber, 0.0},
                                {"bias_after_scale", AttributeType::kBool, true}});
  scale.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    RequireRealFor(inputs[0], attributes);
    return InferSame(inputs, attributes);
  };
  add(scale, {});

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  OpDef clip = Unary("clip", {{"min", AttributeType::kReal, -kInfinity},
                              {"max", AttributeType::kReal, kInfinity}});
  clip.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    const AttributeValue& low = attributes.at("min");
    const AttributeValue& high = attributes.at("max");
    if (!(low.number().real() <= high.number().real()))
      Reject("min must be at most max, got ", low, " and ", high);
    return InferSame(inputs, attributes);
  };
  add(clip, {"x"});

  OpDef abs = Unary("abs");
  abs.infer_meta = [](List<TensorMeta> inputs, const AttributeMap&) {
    TensorMeta out = DenseLike(inputs[0]);
    out.dtype = RealDType(out.dtype);
    return Metas{out};
  };
  add(abs, {"x"});

  OpDef pow = InFloat32(Unary("pow", {{"y", AttributeType::kReal, 1.0}}));
  pow.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    const double y = attributes.at("y").number().real();
    if (KindOf(inputs[0].dtype) == DTypeKind::kInteger && y != std::trunc(y))
      Reject("the power of ", inputs[0].dtype, " must be whole, got ", attributes.at("y"));
    return InferSame(inputs, attributes);
  };
  add(pow, {"x"});

  for (const char* name : {"exp", "expm1", "reciprocal"}) add(InFloat32(Inexact(name)), {"out"});
  for (const char* name : {"sqrt", "rsqrt"}) add(Inexact(name), {"out"});
  for (const char* name : {"log1p", "erf", "sin", "cos"}) add(Inexact(name), {"x"});
  add(InFloat32(Inexact("log")), {"x"});
  add(InFloat32(Unary("square")), {"x"});
  add(Unary("sign"), {"x"});
  for (const char* name : {"floor", "ceil"}) add(Unary(name), {});
  OpDef round = Unary("round", {{"decimals", AttributeType::kInteger, 0}});
  round.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    if (KindOf(inputs[0].dtype) == DTypeKind::kInteger && attributes.at("decimals").integer() != 0)
      Reject("decimals must be 0 for ", inputs[0].dtype, "; cast x to a float first");
    return InferSame(inputs, attributes);
  };
  add(round, {});
}

// alpha has one element, one for each channel, or one for each element of a sample.
Metas InferPrelu(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  if (!x.is_tensor() || !inputs[1].is_tensor()) Reject("x and alpha must be tensors, got a scalar");
  const Dims shape = SlopeShape(x, attributes);
  const auto without_ones = [](const Dims& dims) {
    Dims sizes;
    std::ranges::for_each(dims, [&](std::int64_t size) {
      if (size != 1) sizes.push_back(size);
    });
    return sizes;
  };
  if (IsKnown(shape) && IsKnown(inputs[1].shape) &&
      without_ones(inputs[1].shape) != without_ones(shape)) {
    Reject("in mode '", attributes.at("mode"), "', 'alpha' must have shape ", shape,
           " but for dims of size 1, got ", inputs[1].shape);
  }
  return {DenseLike(x)};
}

void DefineActivations(Registry& registry) {
  const auto add = [&](const OpDef& op, const std::vector<std::string>& saved) {
    DefineWithGrad(registry, op, saved);
  };
  const auto real = [](const char* name, double usual) {
    return AttributeDef{name, AttributeType::kReal, usual};
  };
  const auto known_as = [](OpDef op, const char* alias) {
    op.aliases = {alias};
    return op;
  };
  for (const char* name : {"sigmoid", "tanh", "relu6"}) add(Inexact(name), {"out"});
  add(Unary("relu"), {"out"});
  add(Inexact("leaky_relu", {real("negative_slope", 0.02)}), {"x"});
  add(known_as(Inexact("silu"), "swish"), {"x", "out"});
  add(Inexact("gelu", {{"approximate", AttributeType::kBool, false}}), {"x"});
  add(known_as(Inexact("hardswish"), "hard_swish"), {"x"});
  add(known_as(Inexact("hardsigmoid", {real("slope", 0.2), real("offset", 0.5)}), "hard_sigmoid"),
      {"out"});
  add(Inexact("elu", {real("alpha", 1)}), {"x", "out"});
  add(InFloat32(Inexact("softplus", {real("beta", 1), real("threshold", 20)})), {"x"});
  add(Inexact("mish", {real("threshold", 20)}), {"x"});

  OpDef prelu = Inexact("prelu", {{"data_format", AttributeType::kName, "NCHW"},
                                  {"mode", AttributeType::kName, "all"}});
  prelu.inputs.push_back(Follower("alpha"));
  prelu.infer_meta = InferPrelu;
  prelu.samples = {"x=float32[2,3,4] alpha=float32[3] mode=channel"};
  Define(registry, prelu);
  OpDef grad = BinaryGrad(prelu);
  grad.outputs[1].name = "alpha_grad";
  grad.samples = {prelu.samples[0] + " out_grad=float32[2,3,4]"};
  Define(registry, grad);
}

}  // namespace

void DefineElementwiseOps(Registry& registry) {
  DefineArithmetic(registry);
  DefineLogic(registry);
  DefineCast(registry);
  DefineUnary(registry);
  DefineActivations(registry);
}

}  // namespace phi::inline v1
