// A product or a convolution of dequantized factors becomes a qlinear op on the bytes themselves.
// It then takes in the scale, the bias, the activation and the quantization that follow it.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1::graph {
namespace {

enum AffineInput : std::uint8_t { kData, kScale, kZeroPoint };

class Fuser {
 public:
  Fuser(Program& program, const PassContext& context) : program_(program), context_(context) {}

  ValueId Fuse(const Node& node) {
    if (node.op == "quantize_affine")
      return IsPerTensor(node) ? QuantizedEarlier(node.inputs[kData], node, 0) : kNoValue;
    if (IsQLinear(node)) return WithoutZeros(node);
    if (IsRearrangement(node)) return DequantizedLater(node);
    if (node.op == "matmul" || ConvKindOf(node)) return OnBytes(node);
    if (const std::optional<ActivationCall> activation = ActivationOf(node))
      return WithActivation(node, *activation);
    for (const int side : {0, 1}) {
      const ValueId fused = IsBinary(node, "add")        ? WithBias(node, side)
                            : IsBinary(node, "multiply") ? WithScale(node, side)
                                                         : kNoValue;
      if (fused != kNoValue) return fused;
    }
    return kNoValue;
  }

 private:
  bool IsOne(ValueId value) const {
    return !program_.IsTensor(value) || NumElements(program_.shape(value)) == 1;
  }
  bool IsPerTensor(const Node& affine) const {
    return IsOne(affine.inputs[kScale]) && IsOne(affine.inputs[kZeroPoint]);
  }
  ValueId Flat(ValueId value) {
    if (!program_.IsTensor(value) || program_.shape(value).size() <= 1) return value;
    return Reshaped(program_, value, {-1});
  }

  // Of a constant too.
  const Node* Dequantizer(ValueId value) const {
    const NodeId id = program_[value].producer;
    return id != kNoNode && program_.node(id).op == "dequantize_affine" ? &program_.node(id)
                                                                        : nullptr;
  }

  bool AreSame(ValueId a, ValueId b) const {
    if (a == b) return true;
    return AreAlike(program_, a, b) && program_.IsConstant(a) && program_.IsConstant(b) &&
           context_.evaluator.NumberOf(program_, a) == context_.evaluator.NumberOf(program_, b);
  }

  // The kernels skip their corrections where there is no zero point.
  ValueId ZeroPointOf(const Node& affine) const { return UnlessZero(affine.inputs[kZeroPoint]); }
  ValueId UnlessZero(ValueId zero_point) const {
    if (!program_.IsTensor(zero_point)) return kNoValue;
    if (!program_.IsConstant(zero_point) || program_.dtype(zero_point) != DType::kInt8)
      return zero_point;
    const Tensor values = context_.evaluator.Compute(program_, zero_point);
    const std::span bytes(values.data<const std::int8_t>(), values.numel());
    return std::ranges::count(bytes, 0) == values.numel() ? kNoValue : zero_point;
  }

  ValueId WithoutZeros(const Node& layer) {
    std::vector<ValueId> inputs = layer.inputs;
    for (ValueId& input : std::span(inputs).subspan(kRowZeroPointInput)) {
      if (input != kNoValue) input = UnlessZero(input);
    }
    return inputs != layer.inputs ? program_.Add(layer.op, inputs, layer.attributes) : kNoValue;
  }

  ValueId OnBytes(const Node& node) {
    const std::optional<ConvKind> kind = ConvKindOf(node);
    Draft draft(node);
    const Node* x = Dequantizer(node.inputs[0]);
    const Node* y = Dequantizer(node.inputs[1]);
    if (x == nullptr || y == nullptr || !IsPerTensor(*x) || draft.has_residual() ||
        (kind && (kind->transposed || kind->spatial_rank > 2)) ||
        program_.shape(y->output()).size() < 2)
      return kNoValue;
    const int last = program_.shape(y->output()).size() - 1;
    const int channel_dim = kind ? 0 : last - (IsSet(node.attributes, "transpose_y") ? 1 : 0);
    if (!IsPerTensor(*y) && y->attributes.at("quant_axis").integer() != channel_dim)
      return kNoValue;
    draft.op = kind ? StrCat("qlinear_conv", kind->spatial_rank, "d") : "qlinear_matmul";
    draft.attributes["out_dtype"] = program_.dtype(node.output());
    for (const auto& [name, factor] :
         {std::pair(kind ? "input" : "x", x), {kind ? "filter" : "y", y}}) {
      draft.inputs[name] = factor->inputs[kData];
      draft.inputs[StrCat(name, "_scale")] = Flat(factor->inputs[kScale]);
      draft.inputs[StrCat(name, "_zero_point")] = ZeroPointOf(*factor);
    }
    return draft.Emit(program_);
  }

  // The qlinear op that gives `value` to one reader.
  std::optional<Draft> LayerOf(ValueId value) const {
    const Node* node = program_.IsTensor(value) ? program_.SoleProducer(value) : nullptr;
    return node != nullptr && IsQLinear(*node) ? std::optional(Draft(*node)) : std::nullopt;
  }

  // `operand` as a vector, if it broadcasts along the channels of `layer`'s result alone.
  ValueId PerChannel(ValueId operand, ValueId layer, bool may_be_one) {
    const Node& node = *program_.ProducerOf(layer);
    const TensorMeta& result = program_[layer].meta;
    if (!program_.IsTensor(operand) || program_.dtype(operand) != DType::kFloat32 ||
        program_.shape(node.inputs[1]).size() < 2)
      return kNoValue;
    const int dim = node.op == "qlinear_matmul" ? result.rank() - 1
                                                : Image(result, node.attributes).channel_dim;
    const Dims& shape = program_.shape(operand);
    const int own = dim - (result.rank() - shape.size());
    const std::int64_t count = NumElements(shape);
    const bool fits = own >= 0 && count == shape[own] && count == result.shape[dim];
    return fits || (may_be_one && count == 1) ? Flat(operand) : kNoValue;
  }

  // Dynamic quantization casts the exact sums, and then scales them.
  ValueId WithScale(const Node& product, int side) {
    const Node* cast = program_.SoleProducer(product.inputs[side], "cast");
    if (cast == nullptr || !AreAlike(program_, cast->output(), product.output()) ||
        program_.dtype(cast->output()) != DType::kFloat32 ||
        program_.dtype(cast->inputs[0]) != DType::kInt32)
      return kNoValue;
    std::optional<Draft> draft = LayerOf(cast->inputs[0]);
    const ValueId scale =
        draft ? PerChannel(product.inputs[1 - side], cast->inputs[0], true) : kNoValue;
    if (scale == kNoValue) return kNoValue;
    draft->inputs["y_scale"] = draft->inputs["filter_scale"] = scale;
    draft->attributes["out_dtype"] = DType::kFloat32;
    return draft->Emit(program_);
  }

  ValueId WithBias(const Node& sum, int side) {
    std::optional<Draft> draft = LayerOf(sum.inputs[side]);
    if (!draft || draft->has_activation() || draft->input("bias") != kNoValue ||
        KindOf(program_.dtype(sum.output())) != DTypeKind::kFloat ||
        !AreAlike(program_, sum.inputs[side], sum.output()))
      return kNoValue;
    const ValueId bias = draft->inputs["bias"] =
        PerChannel(sum.inputs[1 - side], sum.inputs[side], false);
    return bias != kNoValue ? draft->Emit(program_) : kNoValue;
  }

  ValueId WithActivation(const Node& node, ActivationCall activation) {
    std::optional<Draft> draft = LayerOf(node.inputs[0]);
    if (!draft || draft->has_activation() ||
        KindOf(program_.dtype(node.inputs[0])) != DTypeKind::kFloat)
      return kNoValue;
    draft->set_activation(activation);
    return draft->Emit(program_);
  }

  // Bytes are a quarter as much to rearrange, and the op after the view can then take them.
  ValueId DequantizedLater(const Node& view) {
    const Node* affine = Dequantizer(view.inputs[0]);
    if (affine == nullptr || !IsPerTensor(*affine)) return kNoValue;
    std::vector<ValueId> inputs = affine->inputs;
    inputs[kData] = program_.Add(view.op, {inputs[kData]}, view.attributes);
    return program_.Add(affine->op, inputs);
  }

  ValueId Quantized(ValueId value, const Node& quantizer, int depth) {
    const ValueId earlier = QuantizedEarlier(value, quantizer, depth);
    if (earlier != kNoValue) return earlier;
    return program_.Add(quantizer.op,
                        {value, quantizer.inputs[kScale], quantizer.inputs[kZeroPoint]});
  }

  // What `quantizer` would make of `value`, if the node that gives it can give bytes instead.
  ValueId QuantizedEarlier(ValueId value, const Node& quantizer, int depth) {
    constexpr int kMaxDepth = 8;
    if (const Node* affine = Dequantizer(value)) {
      const bool undoes =
          IsPerTensor(*affine) && program_.dtype(value) == DType::kFloat32 &&
          program_.dtype(affine->inputs[kData]) == program_.dtype(quantizer.output()) &&
          AreSame(affine->inputs[kScale], quantizer.inputs[kScale]) &&
          AreSame(ZeroPointOf(*affine), ZeroPointOf(quantizer));
      return undoes ? affine->inputs[kData] : kNoValue;
    }
    if (std::optional<Draft> draft = LayerOf(value)) {
      draft->inputs["out_scale"] = quantizer.inputs[kScale];
      draft->inputs["out_zero_point"] = ZeroPointOf(quantizer);
      return draft->Emit(program_);
    }
    const Node* node = program_.SoleProducer(value);
    if (node == nullptr || depth == kMaxDepth ||
        !(IsRearrangement(*node) || node->op == "concat") ||
        !std::ranges::all_of(node->inputs, [&](ValueId each) {
          return program_.dtype(each) == program_.dtype(value);
        }))
      return kNoValue;
    std::vector<ValueId> inputs = node->inputs;
    for (ValueId& input : inputs) input = Quantized(input, quantizer, depth + 1);
    return program_.Add(node->op, inputs, node->attributes);
  }

  Program& program_;
  const PassContext& context_;
};

}  // namespace

void FuseQuantized(Program& program, const PassContext& context) {
  Fuser fuser(program, context);
  for (const NodeId id : program.Schedule()) {
    const Node& node = program.node(id);
    if (!program.GivesOneResult(node) || NumElements(program.shape(node.output())) == 0) continue;
    if (const ValueId fresh = fuser.Fuse(node); fresh != kNoValue)
      program.Replace(node.output(), fresh);
  }
}

}  // namespace phi::inline v1::graph
