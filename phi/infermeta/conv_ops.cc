#include "phi/infermeta/conv_ops.h"

#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/quantize.h"

namespace phi::inline v1 {
namespace {

std::vector<ConvOp> ListConvOps() {
  std::vector<ConvOp> ops;
  const auto add_family = [&](const std::string& name, ConvKind kind) {
    ops.push_back({name, name, kind, ConvRole::kPlain});
    ops.push_back({name + "_grad", name, kind, ConvRole::kGrad});
    ops.push_back({name + "_double_grad", name, kind, ConvRole::kDoubleGrad});
  };
  for (const bool transposed : {false, true}) {
    for (int rank = 1; rank <= kConvAxes; ++rank) {
      const std::string name = "conv" + std::to_string(rank) + (transposed ? "d_transpose" : "d");
      add_family(name, {rank, transposed});
      ops.push_back({"fused_" + name + "_add_act", name, {rank, transposed}, ConvRole::kFused});
      if (rank == 2) add_family("depthwise_" + name, {rank, transposed});
    }
  }
  return ops;
}

}  // namespace

const std::vector<ConvOp>& ConvOps() {
  // Never destroyed, like the registry that refers to it.
  static const auto* const kOps = new std::vector<ConvOp>(ListConvOps());
  return *kOps;
}

std::vector<TensorMeta> InferConvOp(const ConvOp& op, List<TensorMeta> inputs,
                                    const AttributeMap& attributes) {
  const TensorMeta& input = inputs[0];
  const TensorMeta& filter = inputs[1];
  ConvGeometry geometry = InferConv(op.kind, input, filter, attributes);
  geometry.result.dtype = SumDType(input.dtype);
  if (op.role == ConvRole::kFused) CheckEpilogue(geometry, inputs[2], inputs[3], attributes);
  if (op.role == ConvRole::kPlain || op.role == ConvRole::kFused) return {geometry.result};

  RequireShape(op.role == ConvRole::kGrad ? "out_grad" : "grad_out", inputs[2],
               geometry.result.shape);
  std::vector<TensorMeta> outputs = {InferGradientOf(input), InferGradientOf(filter)};
  if (op.role == ConvRole::kDoubleGrad) {
    RequireShape(op.kind.transposed ? "grad_x_grad" : "grad_input_grad", inputs[3], input.shape);
    RequireShape("grad_filter_grad", inputs[4], filter.shape);
    outputs.push_back(InferGradientOf(inputs[2]));
  }
  return outputs;
}

}  // namespace phi::inline v1
