// The mean, the two dense layers and the product of squeeze-and-excitation become one op, where the
// GPU has one kernel for it.
#include "phi/api/global_registry.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/pool.h"
#include "phi/infermeta/reduce.h"

namespace phi::inline v1::graph {
namespace {

// The producer of a value that has one reader, looking through reshapes.
const Node* SourceOf(const Program& program, ValueId value) {
  const Node* node = program.SoleProducer(value);
  return node != nullptr && node->op == kReshape ? SourceOf(program, node->inputs[0]) : node;
}

// A product of one row for each sample with a matrix, or a convolution that amounts to that.
struct Dense {
  static std::optional<Dense> Of(const Program& program, const Node* node, std::int64_t samples) {
    if (node == nullptr) return std::nullopt;
    const bool is_product = node->op == "matmul";
    const std::optional<ConvGeometry> conv = UntransposedConvOf(program, *node);
    if (!is_product && !(conv && conv->shape.is_pointwise() && conv->shape.batch == samples))
      return std::nullopt;
    Dense dense{Draft(*node), node->inputs[0], node->inputs[1],
                is_product && !IsSet(node->attributes, "transpose_y")};
    const Dims& shape = program.shape(dense.weight);
    if (is_product && (shape.size() != 2 || IsSet(node->attributes, "transpose_x")))
      return std::nullopt;
    dense.inputs = shape[dense.is_transposed ? 0 : 1];
    dense.units = shape[dense.is_transposed ? 1 : 0];
    const ValueId bias = dense.draft.input("bias");
    const bool is_plain = !dense.draft.has_residual() &&
                          NumElements(shape) == dense.inputs * dense.units &&
                          NumElements(program.shape(dense.x)) == samples * dense.inputs &&
                          NumElements(program.shape(node->output())) == samples * dense.units &&
                          (!program.IsTensor(bias) || program.shape(bias) == Dims{dense.units});
    return is_plain ? std::optional(dense) : std::nullopt;
  }

  /// [units, inputs].
  ValueId Matrix(Program& program) const {
    return is_transposed ? program.Add(kTranspose, {weight}, {{"order", Dims{1, 0}}})
                         : Reshaped(program, weight, {units, inputs});
  }

  Draft draft;
  ValueId x;
  ValueId weight;
  bool is_transposed;
  std::int64_t inputs = 0;
  std::int64_t units = 0;
};

bool TakesEachChannelsMean(const Node& node, const TensorMeta& x, const Image& image) {
  if (node.op == "mean")
    return ReducedDims(x, node.attributes) == ReducedDims(x, {{"axis", image.spatial_dims()}});
  if (node.op != StrCat("pool", image.sizes.size(), "d")) return false;
  const PoolGeometry pool(x, node.attributes);
  return !pool.takes_max && pool.is_global() && pool.image.channel_dim == image.channel_dim;
}

// Layouts are not chosen yet, but nearly every image comes from a convolution, with its channels
// innermost. Any other runs as the same steps that it would have.
bool HasOneKernel(const PassContext& context, Image image, DType dtype, std::int64_t units,
                  const AttributeMap& attributes) {
  image.channels_innermost = true;
  return HasOwnKernel(context, {"squeeze_excite",
                                {image.Like(dtype, image.shape),
                                 {dtype, {units, image.channels()}},
                                 TensorMeta::Absent(),
                                 {dtype, {image.channels(), units}}},
                                attributes});
}

ValueId FuseGate(Program& program, const PassContext& context, ValueId x, ValueId gates,
                 const char* format) {
  const TensorMeta& meta = program[x].meta;
  AttributeMap attributes = {{"data_format", format}};
  const Image image(meta, attributes);
  if (program.shape(gates) != image.ShapeWith(Dims::Filled(image.sizes.size(), 1))) return kNoValue;
  const Node* last = SourceOf(program, gates);
  const Node* gate = nullptr;
  if (last != nullptr && (last->op == "sigmoid" || last->op == "hardsigmoid"))
    gate = std::exchange(last, SourceOf(program, last->inputs[0]));
  const std::optional<Dense> excite = Dense::Of(program, last, image.samples());
  if (!excite || ParseActivation(excite->draft.attributes.at("activation").name()) !=
                     (gate != nullptr ? Activation::kIdentity : Activation::kSigmoid))
    return kNoValue;
  const std::optional<Dense> squeeze =
      Dense::Of(program, SourceOf(program, excite->x), image.samples());
  const Node* mean = squeeze ? SourceOf(program, squeeze->x) : nullptr;
  if (mean == nullptr || mean->inputs[0] != x || !TakesEachChannelsMean(*mean, meta, image) ||
      std::ranges::any_of(std::array{gates, excite->x, squeeze->x},
                          [&](ValueId value) { return program.dtype(value) != meta.dtype; }))
    return kNoValue;

  for (const auto& [name, value] : squeeze->draft.attributes) {
    if (name == "activation" || name == "fuse_alpha") attributes.emplace(name, value);
  }
  if (gate != nullptr) {
    attributes.emplace("gate", gate->op);
    attributes.insert(gate->attributes.begin(), gate->attributes.end());
  }
  if (!HasOneKernel(context, image, meta.dtype, squeeze->units, attributes)) return kNoValue;
  return program.Add("squeeze_excite",
                     {x, squeeze->Matrix(program), squeeze->draft.input("bias"),
                      excite->Matrix(program), excite->draft.input("bias")},
                     attributes);
}

}  // namespace

void FuseGates(Program& program, const PassContext& context) {
  if (!context.device.is_cuda()) return;
  // A product that a chain can take in costs no pass over the image, so it is better left there.
  const auto joins_chain = [&](NodeId id) {
    const Node& reader = program.node(id);
    return !reader.op.empty() && !IsView(reader) &&
           GlobalRegistry().FindOp(reader.op).elementwise && reader.op != "cast";
  };
  Rewrite(program, [&](const Node& product) {
    const ValueId result = product.output();
    if (!IsBinary(product, "multiply") || program.shape(result).size() < 3 ||
        std::ranges::any_of(program[result].users, joins_chain))
      return kNoValue;
    for (const int side : {0, 1}) {
      const ValueId x = product.inputs[side];
      const ValueId gates = product.inputs[1 - side];
      if (!AreAlike(program, x, result) || !program.IsTensor(gates)) continue;
      for (const char* format : {"NCHW", "NHWC"}) {
        if (const ValueId fused = FuseGate(program, context, x, gates, format); fused != kNoValue)
          return fused;
      }
    }
    return kNoValue;
  });
}

}  // namespace phi::inline v1::graph
