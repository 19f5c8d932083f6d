// A constant factor or shift for each channel, an inference batch norm among them, goes into the
// weights and the bias of the convolution, product or norm before it. Where weights change between
// runs, a batch norm is folded in each run, if that takes less time than the norm would.
// A number that multiplies the input of convolutions goes into their filters too.
#include "phi/graph/passes/affine.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/norm.h"

namespace phi::inline v1::graph {
namespace {

// Whether it is a number that leaves weights well within their range.
bool IsModestNumber(const Program& program, ValueId value) {
  constexpr double kLargest = 1 << 10;
  const double size = std::abs(program[value].number.real());
  return !program.IsTensor(value) && size <= kLargest && size >= 1 / kLargest;
}

// Even such a number could take float16 weights out of theirs.
bool HasRange(const PassContext& context, DType dtype) {
  const MixedPrecision& precision = context.precision;
  return dtype != DType::kFloat16 &&
         (precision.level == PrecisionLevel::kOff || precision.dtype != DType::kFloat16);
}

// A node whose result is linear in one of its inputs, channel by channel, and then has a bias.
struct Layer {
  static std::optional<Layer> Of(const Program& program, const Node& node) {
    const TensorMeta& result = program[node.output()].meta;
    const int last = result.rank() - 1;
    if (const std::optional<ConvKind> kind = ConvKindOf(node)) {
      const bool has_plain_columns = node.attributes.at("groups").integer() == 1;
      const int weight_dim = !kind->transposed ? 0 : (has_plain_columns ? 1 : -1);
      return Layer{Draft(node), Image(result, node.attributes).channel_dim, "filter", weight_dim};
    }
    if (node.op == "matmul" && program.shape(node.inputs[1]).size() >= 2) {
      const int rank = program.shape(node.inputs[1]).size();
      return Layer{Draft(node), last, "y", rank - (IsSet(node.attributes, "transpose_y") ? 2 : 1)};
    }
    if (node.op == "group_norm" || IsBatchNorm(node))
      return Layer{Draft(node), Image(result, node.attributes).channel_dim, "scale", 0};
    if (node.op == "layer_norm" && AxisOf(result, node.attributes, "begin_norm_axis") == last)
      return Layer{Draft(node), last, "scale", 0};
    if (node.op == "rms_norm" && FirstNormalizedDim(result, node.attributes) == last)
      return Layer{Draft(node), last, "scale", 0, /*takes_bias=*/false};
    return std::nullopt;
  }

  Draft draft;
  int channel_dim;
  const char* weights;
  /// The dim of the weights that has the result's channels, or -1.
  int weight_dim;
  bool takes_bias = true;
};

class Folder {
 public:
  Folder(Program& program, const Node& root, const PassContext& context)
      : program_(program),
        root_(root),
        context_(context),
        shape_(program.shape(root.output())),
        wide_(ComputeDType(program.dtype(root.output()))) {}

  ValueId Fold(int side) {
    const Node* producer = program_.SoleProducer(root_.inputs[side]);
    if (producer == nullptr || !AreAlike(program_, producer->output(), root_.output()))
      return kNoValue;
    std::optional<Layer> layer = Layer::Of(program_, *producer);
    if (!layer || layer->draft.has_activation() || layer->draft.has_residual()) return kNoValue;
    Draft& draft = layer->draft;
    ValueId& weights = draft.inputs[layer->weights];
    ValueId& bias = draft.inputs.try_emplace("bias", kNoValue).first->second;
    if (IsBatchNorm(root_) && !IsFixedNorm(program_, root_, layer->channel_dim)) return kNoValue;
    if (IsBatchNorm(root_) && weights != kNoValue) {
      const std::int64_t saved = NumElements(shape_) / 2 - NumElements(program_.shape(weights));
      may_vary_ = saved > kElementsPerStep;
      const bool pays = may_vary_ || (context_.device.is_cuda() && saved + kElementsPerLaunch > 0);
      if (pays && layer->weight_dim == 0 && bias == kNoValue && FoldInOneStep(weights, bias))
        return draft.Emit(program_);
    }
    const Affine affine =
        IsBatchNorm(root_) ? Normalization() : Arithmetic(side, layer->channel_dim);
    if ((affine.factor == kNoValue && affine.shift == kNoValue) || !CanFold(bias)) return kNoValue;
    if (affine.shift != kNoValue && !layer->takes_bias) return kNoValue;
    if (affine.factor != kNoValue) {
      const bool fits =
          program_.IsTensor(affine.factor) ? layer->weight_dim >= 0 : weights != kNoValue;
      if (!fits || !CanFold(weights)) return kNoValue;
      weights =
          weights == kNoValue ? affine.factor : Scaled(weights, affine.factor, layer->weight_dim);
      if (bias != kNoValue) bias = Apply("multiply", bias, affine.factor);
    }
    if (affine.shift != kNoValue)
      bias = bias == kNoValue ? affine.shift : Apply("add", bias, affine.shift);
    return draft.Emit(program_);
  }

 private:
  /// About what a pass over memory gets through in the time that a few small steps take to start.
  static constexpr std::int64_t kElementsPerStep = 1 << 15;
  /// The same for the norm's own launch on a GPU, where the folds of all layers share one.
  static constexpr std::int64_t kElementsPerLaunch = 1 << 20;

  bool CanFold(ValueId value) const { return may_vary_ || program_.IsConstant(value); }

  ValueId Widened(ValueId value) {
    return program_.IsTensor(value) ? program_.Cast(value, wide_) : value;
  }
  ValueId Apply(std::string_view op, ValueId a, ValueId b) {
    return program_.Add(op, {Widened(a), Widened(b)});
  }

  ValueId Scaled(ValueId weights, ValueId factor, int dim) {
    Dims shape = Dims::Filled(program_.shape(weights).size(), 1);
    if (program_.IsTensor(factor)) {
      shape[dim] = -1;
      factor = Reshaped(program_, factor, shape);
    }
    const ValueId product = Apply("multiply", weights, factor);
    // A norm keeps its scale at full width.
    return shape.size() == 1 ? product : program_.Cast(product, program_.dtype(root_.output()));
  }

  /// A constant that varies along `dim` of the result alone, as a vector; or kNoValue.
  ValueId PerChannel(ValueId value, int dim) {
    if (!program_.IsConstant(value) || !program_.IsTensor(value)) return kNoValue;
    const Dims& shape = program_.shape(value);
    const int own = dim - (shape_.size() - shape.size());
    if (NumElements(shape) != (own >= 0 ? shape[own] : 1)) return kNoValue;
    return program_.Add(kExpand, {Reshaped(program_, Widened(value), {-1})},
                        {{"shape", Dims{shape_[dim]}}});
  }

  Affine Arithmetic(int side, int dim) {
    const ValueId other = root_.inputs[1 - side];
    if (IsModestNumber(program_, other) && HasRange(context_, program_.dtype(root_.output()))) {
      if (IsBinary(root_, "multiply")) return {.factor = other};
      if (IsBinary(root_, "divide") && side == 0)
        return {.factor = program_.AddNumber(1 / program_[other].number.real())};
    }
    const ValueId operand = PerChannel(other, dim);
    if (operand == kNoValue) return {};
    if (IsBinary(root_, "add")) return {.shift = operand};
    if (IsBinary(root_, "multiply")) return {.factor = operand};
    if (side != 0) return {};
    if (IsBinary(root_, "subtract"))
      return {.shift = Apply("multiply", operand, program_.AddNumber(-1))};
    return IsBinary(root_, "divide") ? Affine{.factor = program_.Add("reciprocal", {operand})}
                                     : Affine{};
  }

  // For a convolution's filter that changes between runs.
  bool FoldInOneStep(ValueId& filter, ValueId& bias) {
    if (program_.shape(filter).size() < 3 || program_.IsConstant(filter) ||
        wide_ != DType::kFloat32)
      return false;
    const Node* rounding = program_.SoleProducer(filter, "cast");
    std::vector<ValueId> inputs = {rounding != nullptr ? rounding->inputs[0] : filter};
    const DType dtype = program_.dtype(inputs[0]);
    if (dtype != wide_ && dtype != program_.dtype(filter)) return false;
    const Draft norm(root_);
    for (const char* name : {"mean", "variance", "scale", "bias"}) {
      const ValueId input = inputs.emplace_back(norm.input(name));
      if (input == kNoValue || program_.dtype(input) != dtype) return false;
    }
    const Node& fold = program_.AddNamed(
        {}, "fold_batch_norms", inputs,
        {{"epsilon", root_.attributes.at("epsilon")}, {"dtype", program_.dtype(filter)}});
    filter = fold.outputs[0];
    bias = fold.outputs[1];
    return true;
  }

  Affine Normalization() {
    const bool can_fold = std::all_of(root_.inputs.begin() + 1, root_.inputs.end(),
                                      [&](ValueId each) { return CanFold(each); });
    return can_fold ? AffineOf(program_, root_) : Affine();
  }

  Program& program_;
  const Node& root_;
  const PassContext& context_;
  Dims shape_;
  DType wide_;
  bool may_vary_ = false;
};

// Gives the tensor that `product` scales, once its readers' filters have the number.
ValueId FoldIntoReaders(Program& program, const Node& product) {
  const int side = program.IsTensor(product.inputs[0]) ? 0 : 1;
  const ValueId x = product.inputs[side];
  const ValueId number = product.inputs[1 - side];
  if (!IsModestNumber(program, number) || !AreAlike(program, x, product.output())) return kNoValue;
  // After a layer's activation, the product would be a pass of its own.
  const Node* before = program.SoleProducer(x);
  const bool is_alone = before != nullptr && ActivationOf(*before);
  const std::vector<NodeId> readers = program[product.output()].users;
  const auto takes_it = [&](NodeId id) {
    const Node& conv = program.node(id);
    if (!ConvKindOf(conv) || conv.inputs[0] != product.output() ||
        std::ranges::count(readers, id) > 1)
      return false;
    return program.IsConstant(conv.inputs[1]) ||
           (is_alone && NumElements(program.shape(conv.inputs[1])) * std::ssize(readers) <
                            NumElements(program.shape(x)));
  };
  if (!std::ranges::all_of(readers, takes_it)) return kNoValue;
  for (const NodeId id : readers) {
    Node& conv = program.node(id);
    program.SetInput(conv, 1, program.Add("multiply", {conv.inputs[1], number}));
  }
  return x;
}

}  // namespace

void FoldScales(Program& program, const PassContext& context) {
  Rewrite(program, [&](const Node& node) {
    const bool may_fold =
        IsBinary(node, "multiply") && HasRange(context, program.dtype(node.output()));
    return may_fold ? FoldIntoReaders(program, node) : kNoValue;
  });
  Rewrite(program, [&](const Node& node) {
    const bool is_arithmetic =
        std::ranges::any_of(std::array{"add", "subtract", "multiply", "divide"},
                            [&](const char* op) { return IsBinary(node, op); });
    if (!is_arithmetic && !IsBatchNorm(node)) return kNoValue;
    return Folder(program, node, context)
        .Fold(is_arithmetic && program.IsConstant(node.inputs[0]) ? 1 : 0);
  });
}

}  // namespace phi::inline v1::graph
