// The passes. Each rewrites ops into ops that a caller could have called. Internal.
#pragma once

#include <array>

#include "phi/api/signature.h"
#include "phi/graph/constants.h"

namespace phi::inline v1::graph {

struct PassContext {
  Evaluator& evaluator;
  const MixedPrecision& precision;
  Device device;
  /// Selects the kernels.
  Context& planner;
};

void InlineScalars(Program& program, const PassContext& context);
void RecognizeOps(Program& program, const PassContext& context);
void FuseGradients(Program& program, const PassContext& context);
void Simplify(Program& program, const PassContext& context);
void FuseAttention(Program& program, const PassContext& context);
void SinkViews(Program& program, const PassContext& context);
void SinkConcats(Program& program, const PassContext& context);
void FoldPadding(Program& program, const PassContext& context);
void FuseQuantized(Program& program, const PassContext& context);
void FoldUpsampling(Program& program, const PassContext& context);
void FoldScales(Program& program, const PassContext& context);
void MergeConvs(Program& program, const PassContext& context);
void FuseEpilogues(Program& program, const PassContext& context);
void LowerPrecision(Program& program, const PassContext& context);
void MoveCasts(Program& program, const PassContext& context);
void FoldCasts(Program& program, const PassContext& context);
void FuseGates(Program& program, const PassContext& context);
void FoldGates(Program& program, const PassContext& context);
void FuseLayerNorms(Program& program, const PassContext& context);
void ConvolveProducts(Program& program, const PassContext& context);
void UnrollSums(Program& program, const PassContext& context);
void FuseChains(Program& program, const PassContext& context);

struct Pass {
  std::string_view name;
  void (*run)(Program& program, const PassContext& context);
};

inline constexpr auto kPasses = std::to_array<Pass>({
    {"inline_scalars", InlineScalars},
    {"recognize_ops", RecognizeOps},
    {"fuse_gradients", FuseGradients},
    {"simplify", Simplify},
    {"fuse_attention", FuseAttention},
    {"sink_views", SinkViews},
    {"sink_concats", SinkConcats},
    {"fold_padding", FoldPadding},
    {"fuse_quantized", FuseQuantized},
    {"fold_upsampling", FoldUpsampling},
    {"fold_scales", FoldScales},
    {"merge_convs", MergeConvs},
    {"fuse_epilogues", FuseEpilogues},
    {"lower_precision", LowerPrecision},
    {"move_casts", MoveCasts},
    {"fold_casts", FoldCasts},
    {"fuse_gates", FuseGates},
    {"fold_gates", FoldGates},
    {"fuse_layer_norms", FuseLayerNorms},
    {"convolve_products", ConvolveProducts},
    {"unroll_sums", UnrollSums},
    {"fuse_chains", FuseChains},
});

/// Offers `rule` each node with one float result, after the nodes that it reads. The rule gives a
/// value to read in the place of that result, or kNoValue.
template <class Rule>
void Rewrite(Program& program, const Rule& rule) {
  for (const NodeId id : program.Schedule()) {
    const Node& node = program.node(id);
    const TensorMeta& result = program[node.output()].meta;
    if (!program.GivesOneResult(node) || KindOf(result.dtype) != DTypeKind::kFloat ||
        NumElements(result.shape) == 0)
      continue;
    if (const ValueId fresh = rule(node); fresh != kNoValue) program.Replace(node.output(), fresh);
  }
}

/// Whether the device would run the call as one kernel, and not as a series of other ops.
bool HasOwnKernel(const PassContext& context, Signature signature);

/// Adds the call of `model` again, under its names, on other inputs.
inline ValueId AddLike(Program& program, const Node& model, std::vector<ValueId> inputs) {
  Node& node = program.AddNamed({}, model.op, std::move(inputs), model.attributes);
  node.origins = model.origins;
  return node.output();
}

/// Whether the node calls the binary `op`, with operands that are aligned at their last dims.
inline bool IsBinary(const Node& node, std::string_view op) {
  return node.op == op && node.attributes.at("axis").integer() == -1;
}

/// Whether the two are tensors of one shape and dtype.
inline bool AreAlike(const Program& program, ValueId a, ValueId b) {
  return program.IsTensor(a) && program.IsTensor(b) && program.shape(a) == program.shape(b) &&
         program.dtype(a) == program.dtype(b);
}

/// Whether the node casts 16-bit floats to float32.
inline bool Widens(const Program& program, const Node* node) {
  return node != nullptr && node->op == "cast" && IsHalf(program.dtype(node->inputs[0])) &&
         program.dtype(node->output()) == DType::kFloat32;
}

}  // namespace phi::inline v1::graph
