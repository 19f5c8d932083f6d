// Output descriptions of the batch, group and instance norms. Internal.
#pragma once

#include <vector>

#include "phi/core/activation.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

/// The operands of the family, whatever their names and places in one op. Any but x may be absent.
template <class Operand>
struct ChannelNormInputs {
  Operand x;
  /// Added before the norm, and after it.
  Operand residual;
  Operand z;
  Operand scale;
  Operand bias;
  Operand running_mean;
  Operand running_variance;

  // Of a gradient.
  Operand out;
  Operand saved_mean;
  Operand saved_variance;
  Operand out_grad;
  Operand residual_out_grad;
};

/// Which elements share a mean and a variance.
enum class NormKind : std::uint8_t { kBatch, kGroup, kInstance };

/// Whether a batch norm takes its statistics from the running ones, and not from the batch.
bool UsesRunningStatistics(const AttributeMap& attributes);

/// The attribute `act_type` or `activation`, or the identity for an op with neither.
Activation NormActivation(const AttributeMap& attributes);

/// Whether its output determines the activation's slope.
bool SlopeFollowsFromOutput(Activation activation, double leaky_slope);

/// For an op whose inputs are those of `op`, and whose outputs are too.
InferMetaFunction InferChannelNorm(NormKind kind, const OpDef& op);

/// Takes five inputs for each layer, and gives two.
std::vector<TensorMeta> InferFoldedBatchNorms(List<TensorMeta> inputs,
                                              const AttributeMap& attributes);

/// The place of each input in `op`, or -1.
ChannelNormInputs<int> PlacesOfInputs(NormKind kind, const OpDef& op);

}  // namespace phi::inline v1
