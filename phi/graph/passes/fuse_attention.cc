// Two products with a softmax between them become one attention, where the device has a kernel for
// it. The factors, biases and mask of the scores go in with them.
#include <cmath>
#include <numeric>

#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/matmul.h"

namespace phi::inline v1::graph {
namespace {

/// Exporters merge and split the dims that count the heads, so each operand notes those of the op
/// that read it.
struct Operand {
  ValueId value = kNoValue;
  Dims heads = {};
  bool is_transposed = false;
  /// Of a bias: what multiplies the sum that it is a part of.
  double factor = 1;
};

Dims HeadsOf(const Dims& stack) { return Dims(std::span(stack.begin(), stack.end() - 2)); }

// The shape that an operand has among `heads`, if those only split the dims that it had.
std::optional<Dims> ShapeAmong(const Dims& heads, const Dims& shape, const Dims& own_heads) {
  Dims whole = Dims::Filled(own_heads.size() + 2, 1);
  std::ranges::copy_backward(shape, whole.end());
  Dims result;
  for (int dim = 0; dim < own_heads.size(); ++dim) {
    for (std::int64_t left = own_heads[dim]; left > 1;) {
      if (result.size() == heads.size() || left % heads[result.size()] != 0) return std::nullopt;
      left /= heads[result.size()];
      result.push_back(whole[dim] == 1 ? 1 : heads[result.size()]);
    }
  }
  if (NumElements(heads) != NumElements(own_heads)) return std::nullopt;
  while (result.size() < heads.size()) result.push_back(1);
  result.push_back(whole[own_heads.size()]);
  result.push_back(whole[own_heads.size() + 1]);
  return result;
}

class Attention {
 public:
  Attention(Program& program, const PassContext& context) : program_(program), context_(context) {}

  ValueId Fuse(const Node& product) {
    if (!IsPlainProduct(product) || IsSet(product.attributes, "transpose_x")) return kNoValue;
    const Dims& result = program_.shape(product.output());
    value_ = {product.inputs[1], HeadsOf(result), IsSet(product.attributes, "transpose_y")};
    const Node* softmax = SoftmaxOf(BeforeReshapes(product.inputs[0]));
    if (softmax == nullptr || !MatchScores(MatchMask(softmax->inputs[0]), 1, kMaxSteps) ||
        !std::isnormal(static_cast<float>(scale_)))
      return kNoValue;
    std::vector operands = {query_, key_, value_, mask_, gain_};
    operands.insert(operands.end(), biases_.begin(), biases_.end());
    std::erase_if(operands, [](const Operand& each) { return each.value == kNoValue; });
    for (const Operand& finest : operands) {
      heads_ = finest.heads;
      if (std::ranges::all_of(operands, [&](const Operand& each) { return !!ShapeOf(each); }))
        return HasKernel() ? Reshaped(program_, Emit(), result) : kNoValue;
    }
    return kNoValue;
  }

 private:
  /// Between the first product and the softmax.
  static constexpr int kMaxSteps = 6;

  bool IsPlainProduct(const Node& node) const {
    const auto is_stack = [&](ValueId value) { return program_.shape(value).size() >= 2; };
    return node.op == "matmul" && is_stack(node.inputs[0]) && is_stack(node.inputs[1]) &&
           node.inputs[kMatmulBias] == kNoValue && !Draft(node).has_residual() &&
           !Draft(node).has_activation();
  }

  /// Of a host scalar, or a constant of one element.
  std::optional<double> NumberOf(ValueId value) const {
    if (!program_.IsTensor(value)) return program_[value].number.real();
    if (!program_.IsConstant(value) || NumElements(program_.shape(value)) != 1) return std::nullopt;
    return context_.evaluator.NumberOf(program_, value);
  }

  /// Past the reshapes that keep each head's matrix.
  ValueId BeforeReshapes(ValueId value) const {
    while (const Node* reshape = program_.SoleProducer(value, kReshape)) {
      const Dims& before = program_.shape(reshape->inputs[0]);
      const Dims& after = program_.shape(value);
      if (std::min(before.size(), after.size()) < 2 ||
          !std::equal(before.end() - 2, before.end(), after.end() - 2))
        break;
      value = reshape->inputs[0];
    }
    return value;
  }

  // PyTorch's exporter writes where(isnan(p), 0, p), for the queries whose every key is masked.
  const Node* SoftmaxOf(ValueId weights) {
    const Node* softmax = program_.SoleProducer(weights, "softmax");
    if (const Node* where = program_.SoleProducer(weights, "where")) {
      const ValueId plain = where->inputs[2];
      const Node* test = program_.SoleProducer(where->inputs[0], "isnan");
      zeroes_nan_ = test != nullptr && test->inputs[0] == plain &&
                    program_[plain].users.size() == 2 && AreAlike(program_, plain, weights) &&
                    NumberOf(where->inputs[1]) == 0;
      if (zeroes_nan_) softmax = program_.ProducerOf(plain);
    }
    if (softmax == nullptr || softmax->op != "softmax") return nullptr;
    const TensorMeta& meta = program_[weights].meta;
    return AxisOf(meta, softmax->attributes) == meta.rank() - 1 ? softmax : nullptr;
  }

  /// Gives the scores before the mask, if there is one.
  ValueId MatchMask(ValueId scores) {
    scores = BeforeReshapes(scores);
    const Node* where = program_.SoleProducer(scores, "where");
    for (int kept = 1; where != nullptr && kept <= 2; ++kept) {
      const std::optional<double> fill = NumberOf(where->inputs[3 - kept]);
      if (!fill || !AreAlike(program_, where->inputs[kept], scores)) continue;
      mask_ = {where->inputs[0], HeadsOf(program_.shape(scores))};
      inverts_mask_ = kept == 2;
      fill_ = *fill;
      return where->inputs[kept];
    }
    return scores;
  }

  /// Whether `scores` come from a product. If not, nothing is noted.
  bool MatchScores(ValueId scores, double factor, int steps) {
    scores = BeforeReshapes(scores);
    const Node* node = program_.SoleProducer(scores);
    if (node == nullptr || steps == 0) return false;
    if (node->op == "matmul") return MatchProduct(*node, factor);
    const bool adds = IsBinary(*node, "add");
    const bool divides = IsBinary(*node, "divide");
    if (!adds && !divides && !IsBinary(*node, "multiply")) return false;
    for (int side = 0; side < (divides ? 1 : 2); ++side) {
      const ValueId inner = node->inputs[side];
      const Operand other{node->inputs[1 - side], HeadsOf(program_.shape(scores)), false, factor};
      if (!AreAlike(program_, inner, scores)) continue;
      if (!program_.IsTensor(other.value)) {
        const double number = program_[other.value].number.real();
        return !adds && MatchScores(inner, divides ? factor / number : factor * number, steps - 1);
      }
      if (program_.dtype(other.value) != program_.dtype(scores)) continue;
      if (adds && MatchScores(inner, factor, steps - 1)) {
        biases_.push_back(other);
        return true;
      }
      // One factor that is the same for each key, just after the product, can multiply the queries.
      const Dims& shape = program_.shape(other.value);
      const bool is_gain = !adds && !divides && (shape.empty() || *(shape.end() - 1) == 1);
      const Node* product = program_.SoleProducer(BeforeReshapes(inner), "matmul");
      if (is_gain && product != nullptr && MatchProduct(*product, factor)) {
        gain_ = other;
        return true;
      }
    }
    return false;
  }

  bool MatchProduct(const Node& product, double factor) {
    if (!IsPlainProduct(product)) return false;
    scale_ = factor;
    const Dims heads = HeadsOf(program_.shape(product.output()));
    query_ = {Unscaled(product.inputs[0]), heads, IsSet(product.attributes, "transpose_x")};
    key_ = {Unscaled(product.inputs[1]), heads, !IsSet(product.attributes, "transpose_y")};
    return true;
  }

  ValueId Unscaled(ValueId value) {
    const Node* node = program_.SoleProducer(value);
    if (node == nullptr || !(IsBinary(*node, "multiply") || IsBinary(*node, "divide")) ||
        program_.IsTensor(node->inputs[1]) || !AreAlike(program_, node->inputs[0], value))
      return value;
    const double number = program_[node->inputs[1]].number.real();
    scale_ *= node->op == "divide" ? 1 / number : number;
    return node->inputs[0];
  }

  std::optional<Dims> ShapeOf(const Operand& operand) const {
    std::optional<Dims> shape = ShapeAmong(heads_, program_.shape(operand.value), operand.heads);
    if (shape && operand.is_transposed) std::iter_swap(shape->end() - 2, shape->end() - 1);
    return shape;
  }

  bool HasKernel() const {
    Signature signature{"attention"};
    for (const Operand& each : {query_, key_, value_})
      signature.inputs.push_back({program_.dtype(each.value), ShapeOf(each).value()});
    return HasOwnKernel(context_, signature);
  }

  ValueId Aligned(const Operand& operand) {
    if (operand.value == kNoValue) return kNoValue;
    ValueId value = operand.value;
    if (operand.is_transposed) {
      Dims order = program_.shape(value);
      std::iota(order.begin(), order.end(), 0);
      std::iter_swap(order.end() - 2, order.end() - 1);
      const Node* view = program_.SoleProducer(value, kTranspose);
      value = view != nullptr && view->attributes.at("order").list() == order
                  ? view->inputs[0]
                  : program_.Add(kTranspose, {value}, {{"order", order}});
    }
    return ReshapedAtOnce(program_, value, ShapeOf(operand).value());
  }

  ValueId Emit() {
    ValueId query = Aligned(query_);
    if (gain_.value != kNoValue) query = program_.Add("multiply", {query, Aligned(gain_)});
    ValueId bias = kNoValue;
    for (const Operand& each : biases_) {
      ValueId term = Aligned(each);
      if (each.factor != 1)
        term = program_.Add("multiply", {term, program_.AddNumber(each.factor)});
      bias = bias == kNoValue ? term : program_.Add("add", {bias, term});
    }
    const ValueId mask = Aligned(mask_);
    return program_.Add("attention",
                        {query, Aligned(key_), Aligned(value_), bias,
                         inverts_mask_ ? program_.Add("logical_not", {mask}) : mask},
                        {{"scale", scale_}, {"fill", fill_}, {"zero_nan_weights", zeroes_nan_}});
  }

  Program& program_;
  const PassContext& context_;
  Operand query_;
  Operand key_;
  Operand value_;
  Operand mask_;
  Operand gain_;
  std::vector<Operand> biases_;
  Dims heads_;
  double scale_ = 1;
  double fill_ = -std::numeric_limits<double>::infinity();
  bool inverts_mask_ = false;
  bool zeroes_nan_ = false;
};

}  // namespace

void FuseAttention(Program& program, const PassContext& context) {
  // The kernel is for float32, and the 16-bit products are quicker apart.
  if (context.precision.level != PrecisionLevel::kOff) return;
  Rewrite(program, [&](const Node& node) { return Attention(program, context).Fuse(node); });
}

}  // namespace phi::inline v1::graph
