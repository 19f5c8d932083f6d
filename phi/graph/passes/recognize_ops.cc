// Exporters spell an op that their format lacks as several small ones. This finds the op again.
#include <cmath>
#include <numbers>
#include <numeric>

#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {
namespace {

// Exporters round their constants to float32.
bool IsNear(double value, double exact) {
  return std::abs(value - exact) <= 2e-7 * std::abs(exact);
}

class Recognizer {
 public:
  explicit Recognizer(Program& program) : program_(program) {}

  ValueId operator()(const Node& node) const {
    if (node.op == "clip") return Rectifier(node);
    if (node.op == "instance_norm") return InstanceNorm(node);
    if (node.op == kReshape) return GroupNorm(node);
    if (IsBinary(node, "elementwise_pow")) return Power(node);
    if (IsBinary(node, "divide")) return Norm(node, node.inputs[0], RootArgument(node.inputs[1]));
    if (!IsBinary(node, "multiply")) return kNoValue;
    for (const int side : {0, 1}) {
      const ValueId norm =
          Norm(node, node.inputs[side], InverseRootArgument(node.inputs[1 - side]));
      if (norm != kNoValue) return norm;
    }
    const ValueId gated = Gate(node);
    return gated != kNoValue ? gated : Gelu(node);
  }

 private:
  /// NaN for a tensor.
  double NumberOf(ValueId value) const {
    return program_[value].meta.is_scalar() ? program_[value].number.real() : NAN;
  }

  bool Keeps(const Node& node, ValueId input) const {
    return AreAlike(program_, node.output(), input);
  }

  const Node* Binary(ValueId value, std::string_view op) const {
    const Node* node = program_.SoleProducer(value);
    return node != nullptr && IsBinary(*node, op) ? node : nullptr;
  }

  /// The x in a `value` that is op(x, number), for an op whose operands commute.
  ValueId Beside(ValueId value, std::string_view op, double number) const {
    const Node* node = Binary(value, op);
    for (int side = 0; node != nullptr && side < 2; ++side) {
      if (IsNear(NumberOf(node->inputs[side]), number)) return node->inputs[1 - side];
    }
    return kNoValue;
  }

  // Chains take these.
  ValueId Power(const Node& power) const {
    const ValueId x = power.inputs[0];
    const double exponent = NumberOf(power.inputs[1]);
    if ((exponent != 2 && exponent != 3) || !Keeps(power, x)) return kNoValue;
    const ValueId square = program_.Add("square", {x});
    return exponent == 2 ? square : program_.Add("multiply", {square, x});
  }

  /// The x in a `value` that is x^2.
  ValueId SquareArgument(ValueId value) const {
    if (const Node* square = program_.SoleProducer(value, "square")) return square->inputs[0];
    const Node* product = Binary(value, "multiply");
    return product != nullptr && product->inputs[0] == product->inputs[1] ? product->inputs[0]
                                                                          : kNoValue;
  }

  ValueId Rectifier(const Node& clip) const {
    const double high = clip.attributes.at("max").number().real();
    if (clip.attributes.at("min").number().real() != 0 || (high != 6 && high != INFINITY))
      return kNoValue;
    return program_.Add(high == 6 ? "relu6" : "relu", clip.inputs);
  }

  // x * sigmoid(x), and x * hardsigmoid(x).
  ValueId Gate(const Node& product) const {
    for (const int side : {0, 1}) {
      const Node* gate = program_.SoleProducer(product.inputs[side]);
      const ValueId x = product.inputs[1 - side];
      if (gate == nullptr || gate->inputs[0] != x || !Keeps(product, x)) continue;
      if (gate->op == "sigmoid") return program_.Add("silu", {x});
      if (gate->op == "hardsigmoid" &&
          IsNear(gate->attributes.at("slope").number().real(), 1.0 / 6) &&
          gate->attributes.at("offset").number().real() == 0.5)
        return program_.Add("hardswish", {x});
    }
    return kNoValue;
  }

  /// Whether `value` is erf(x / sqrt(2)).
  bool IsScaledErf(ValueId value, ValueId x) const {
    const Node* erf = program_.SoleProducer(value, "erf");
    if (erf == nullptr) return false;
    const Node* quotient = Binary(erf->inputs[0], "divide");
    return quotient != nullptr && IsNear(NumberOf(quotient->inputs[1]), std::numbers::sqrt2)
               ? quotient->inputs[0] == x
               : Beside(erf->inputs[0], "multiply", 1 / std::numbers::sqrt2) == x;
  }

  /// Whether `value` is tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)), which approximates that.
  bool IsCubicTanh(ValueId value, ValueId x) const {
    const Node* tanh = program_.SoleProducer(value, "tanh");
    if (tanh == nullptr) return false;
    const Node* sum =
        Binary(Beside(tanh->inputs[0], "multiply", std::sqrt(2 / std::numbers::pi)), "add");
    const auto other_than_x = [&](const Node* node) {
      if (node == nullptr || std::ranges::count(node->inputs, x) != 1) return kNoValue;
      return node->inputs[node->inputs[0] == x ? 1 : 0];
    };
    const Node* cube = Binary(Beside(other_than_x(sum), "multiply", 0.044715), "multiply");
    return SquareArgument(other_than_x(cube)) == x;
  }

  // x * 0.5 * (1 + either of those), with its three factors in any order.
  ValueId Gelu(const Node& product) const {
    for (const int side : {0, 1}) {
      const Node* inner = Binary(product.inputs[side], "multiply");
      if (inner == nullptr) continue;
      std::array factors = {inner->inputs[0], inner->inputs[1], product.inputs[1 - side]};
      std::ranges::sort(factors);
      do {
        const auto [half, gate, x] = factors;
        if (NumberOf(half) != 0.5 || !Keeps(product, x)) continue;
        const ValueId odd = Beside(gate, "add", 1);
        if (const bool is_tanh = IsCubicTanh(odd, x); is_tanh || IsScaledErf(odd, x))
          return program_.Add("gelu", {x}, {{"approximate", is_tanh}});
      } while (std::ranges::next_permutation(factors).found);
    }
    return kNoValue;
  }

  struct Mean {
    bool operator==(const Mean&) const = default;

    ValueId of = kNoValue;
    int dim = 0;
  };

  /// If `value` is a mean along one dim, which is kept.
  Mean MeanOf(ValueId value) const {
    const Node* mean = program_.SoleProducer(value, "mean");
    if (mean == nullptr || !IsSet(mean->attributes, "keepdim")) return {};
    const Dims& axes = mean->attributes.at("axis").list();
    if (axes.size() != 1 || program_.shape(value).empty()) return {};
    return {mean->inputs[0], DimOf(program_[value].meta, axes[0], "axis")};
  }

  ValueId RootArgument(ValueId value) const {
    const Node* root = program_.SoleProducer(value, "sqrt");
    return root != nullptr ? root->inputs[0] : kNoValue;
  }

  ValueId InverseRootArgument(ValueId value) const {
    const Node* node = program_.SoleProducer(value);
    if (node == nullptr) return kNoValue;
    if (node->op == "rsqrt") return node->inputs[0];
    const bool inverts =
        node->op == "reciprocal" || (IsBinary(*node, "divide") && NumberOf(node->inputs[0]) == 1);
    return inverts ? RootArgument(node->inputs.back()) : kNoValue;
  }

  // `node` is d / sqrt(spread). If that is mean(d^2) + epsilon, it is an RMS norm; and a layer norm
  // if d is x - mean(x).
  ValueId Norm(const Node& node, ValueId d, ValueId spread) const {
    const Node* sum = Binary(spread, "add");
    if (sum == nullptr || !(NumberOf(sum->inputs[1]) >= 0) || !Keeps(node, d)) return kNoValue;
    const auto [squares, dim] = MeanOf(sum->inputs[0]);
    if (SquareArgument(squares) != d) return kNoValue;
    AttributeMap attributes = {{"epsilon", NumberOf(sum->inputs[1])}};
    const Node* difference = program_.ProducerOf(d);
    if (difference == nullptr || !IsBinary(*difference, "subtract") ||
        MeanOf(difference->inputs[1]) != Mean{difference->inputs[0], dim})
      return Along(dim, "rms_norm", d, attributes);
    const ValueId x = difference->inputs[0];
    const Dims& shape = program_.shape(x);
    // A signal's channels are innermost, so its rows would have to be copied.
    if (shape.size() == 3 && dim == 2 && IsConvolved(x)) {
      attributes["groups"] = shape[1];
      return program_.Add("group_norm", {x}, attributes);
    }
    attributes["begin_norm_axis"] = shape.size() - 1;
    return Along(dim, "layer_norm", x, attributes);
  }

  /// Calls an op on x's rows, with `dim` moved last for it.
  ValueId Along(int dim, std::string_view op, ValueId x, const AttributeMap& attributes) const {
    Dims there = program_.shape(x);
    if (dim == there.size() - 1) return program_.Add(op, {x}, attributes);
    std::iota(there.begin(), there.end(), 0);
    Dims back = there;
    std::rotate(there.begin() + dim, there.begin() + dim + 1, there.end());
    std::rotate(back.begin() + dim, back.end() - 1, back.end());
    const ValueId rows = program_.Add(kTranspose, {x}, {{"order", there}});
    return program_.Add(kTranspose, {program_.Add(op, {rows}, attributes)}, {{"order", back}});
  }

  /// Whether it is a convolution's result, after a few elementwise ops at most.
  bool IsConvolved(ValueId x, int ops = 4) const {
    const Node* node = program_.ProducerOf(x);
    if (node == nullptr || ConvKindOf(*node)) return node != nullptr;
    return ops > 0 && IsPlainElementwise(*node) &&
           std::ranges::any_of(node->inputs, [&](ValueId input) {
             return AreAlike(program_, input, x) && IsConvolved(input, ops - 1);
           });
  }

  // As a group norm, it can take an activation.
  ValueId InstanceNorm(const Node& norm) const {
    Draft draft(norm);
    draft.op = "group_norm";
    draft.attributes["groups"] = Image(program_[norm.output()].meta, norm.attributes).channels();
    return draft.Emit(program_);
  }

  // An instance norm of [N, groups, rest], between two reshapes.
  ValueId GroupNorm(const Node& reshape) const {
    const Node* norm = program_.SoleProducer(reshape.inputs[0], "group_norm");
    const Node* split =
        norm != nullptr ? program_.SoleProducer(norm->inputs[0], kReshape) : nullptr;
    if (split == nullptr || !Keeps(reshape, split->inputs[0])) return kNoValue;
    const Dims& shape = program_.shape(reshape.output());
    const Image grouped(program_[norm->output()].meta, norm->attributes);
    if (shape.size() < 3 || shape.size() > 5 || grouped.channel_dim != 1 ||
        grouped.samples() != shape[0] || shape[1] % grouped.channels() != 0)
      return kNoValue;
    Draft draft(*norm);
    draft.inputs["x"] = split->inputs[0];
    draft.attributes["data_format"] = "NCHW";
    for (const char* name : {"scale", "bias"}) {
      ValueId& parameter = draft.inputs[name];
      if (parameter == kNoValue) continue;
      parameter = program_.Add(kExpand, {Reshaped(program_, parameter, {-1, 1})},
                               {{"shape", Dims{shape[1] / grouped.channels()}}});
      parameter = Reshaped(program_, parameter, {-1});
    }
    return draft.Emit(program_);
  }

  Program& program_;
};

}  // namespace

void RecognizeOps(Program& program, const PassContext& /*context*/) {
  Rewrite(program, Recognizer(program));
}

}  // namespace phi::inline v1::graph
