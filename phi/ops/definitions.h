// The built-in ops. Internal.
#pragma once

#include "phi/core/registry.h"
#include "phi/core/text.h"

namespace phi::inline v1 {

void DefineElementwiseOps(Registry& registry);
void DefineChainOp(Registry& registry);
void DefineConvOps(Registry& registry);
void DefineMatmulOps(Registry& registry);
void DefineQuantizeOps(Registry& registry);
void DefineReduceOps(Registry& registry);
void DefineRowNormOps(Registry& registry);
void DefineChannelNormOps(Registry& registry);
void DefineSoftmaxOps(Registry& registry);
void DefinePoolOps(Registry& registry);
void DefineResampleOps(Registry& registry);
void DefineCopyOps(Registry& registry);

inline InputDef Follower(std::string name, bool optional = false) {
  return {std::move(name), InputRole::kFollower, optional};
}

/// A norm's parameter or statistic.
inline InputDef Parameter(std::string name) {
  return {std::move(name), InputRole::kScale, /*optional=*/true};
}

inline InputDef Indices(std::string name) {
  return {.name = std::move(name), .role = InputRole::kFixed, .needs_valid_values = true};
}

/// The gradient of `forward` by its inputs `variables`, with its attributes and its layout. An
/// input named as one of the forward op's operands, or as an output's gradient, must have that
/// one's shape.
OpDef GradientOf(const OpDef& forward, std::vector<InputDef> input_defs,
                 List<std::string> variables, std::vector<std::string> samples);

/// A sample in which the op's first inputs are float32 tensors of these shapes.
inline std::string FloatSample(const OpDef& op, List<Dims> shapes) {
  std::string sample;
  for (std::size_t i = 0; i < std::min(op.inputs.size(), shapes.size()); ++i)
    sample += (i > 0 ? " " : "") + op.inputs[i].name + "=float32" + ToString(shapes[i]);
  return sample;
}

}  // namespace phi::inline v1
