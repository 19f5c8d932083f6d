// The gradients of a training step. An activation's goes into that of the norm before it, and a
// convolution's input gradient becomes the transposed convolution that it is, which has an
// epilogue.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/infermeta/channel_norm.h"
#include "phi/infermeta/conv_ops.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1::graph {
namespace {

void TransposeInputGrad(Program& program, const Node& grad, ConvKind kind) {
  const ValueId x = grad.inputs[0];
  const ValueId filter = grad.inputs[1];
  const auto suits = [&](ValueId each) {
    return NumElements(program.shape(each)) > 0 && program.dtype(each) == program.dtype(x);
  };
  if (program[grad.output()].users.empty() || !std::ranges::all_of(grad.inputs, suits)) return;
  const Image image(program[x].meta, grad.attributes);
  const Dims& shape = program.shape(filter);
  Dims paddings;
  for (const WindowRequest& axis : ParseWindows(
           image.sizes, Dims(std::span(shape.begin() + 2, shape.end())), grad.attributes)) {
    paddings.push_back(axis.before);
    paddings.push_back(axis.after);
  }
  AttributeMap attributes = grad.attributes;
  attributes["paddings"] = paddings;
  attributes["padding_algorithm"] = "EXPLICIT";
  attributes["output_size"] = image.sizes;
  const ValueId fresh = program.Add(StrCat("conv", kind.spatial_rank, "d_transpose"),
                                    {grad.inputs[2], filter}, attributes);
  program.node(program[fresh].producer).origins = grad.origins;
  program.Replace(grad.output(), fresh);
}

// The gradient of a batch or group norm, whose own incoming gradient may be an activation's.
class NormGrad {
 public:
  NormGrad(Program& program, const Node& grad)
      : program_(program),
        grad_(grad),
        draft_(grad),
        is_batch_(grad.op == "batch_norm_grad"),
        incoming_(is_batch_ ? "out_grad" : "y_grad") {}

  void Fuse() {
    const ValueId sloped = draft_.input(incoming_);
    const Node* slope = program_.ProducerOf(sloped);
    if (slope == nullptr || !slope->op.ends_with("_grad") ||
        !std::ranges::all_of(
            slope->inputs, [&](ValueId each) { return AreAlike(program_, each, grad_.inputs[0]); }))
      return;
    const auto activation = ActivationOf(*slope, "_grad");
    if (!activation) return;
    draft_.set_activation(*activation);
    draft_.inputs[incoming_] = slope->inputs.back();
    const ValueId point = slope->inputs[0];
    const Node* norm =
        program_[sloped].users.size() == 1 ? NormBefore(point, *activation) : nullptr;
    if (norm != nullptr) {
      // It computes the activation's input again, from the x that it reads anyway.
      draft_.op = is_batch_ ? "fused_batch_norm_act_grad" : "add_group_norm_silu_grad";
      draft_.inputs["bias"] = Draft(*norm).input("bias");
      Supersede();
    } else if (is_batch_ && SlopeFollowsFromOutput(activation->kind, activation->slope) &&
               IsReadOnce(sloped, *slope)) {
      // After a residual, the activation's gradient is that of the other branch too.
      draft_.op = "fused_bn_add_activation_grad";
      draft_.inputs["out"] = point;
      const Node& fused = Supersede();
      if (!program_[sloped].users.empty()) program_.Replace(sloped, fused.outputs[1]);
    }
  }

 private:
  /// The norm that this is the gradient of, if `point` gives the slope at that norm's result.
  const Node* NormBefore(ValueId point, ActivationCall activation) const {
    const Node* norm = program_.ProducerOf(point);
    if (norm != nullptr && ActivationOf(*norm) == activation) {
      if (!SlopeFollowsFromOutput(activation.kind, activation.slope)) return nullptr;
      norm = program_.ProducerOf(point = norm->inputs[0]);
    } else if (activation.kind == Activation::kSigmoid || activation.kind == Activation::kTanh) {
      return nullptr;  // Their gradients take the output.
    }
    if (norm == nullptr || norm->op + "_grad" != grad_.op || norm->output() != point)
      return nullptr;
    const Draft forward(*norm);
    const auto shares = [&](const char* input) {
      return forward.input(input) == draft_.input(input);
    };
    const auto agrees = [&](const char* name) {
      return !grad_.attributes.contains(name) ||
             ToString(grad_.attributes.at(name)) == ToString(norm->attributes.at(name));
    };
    const bool runs = UsesRunningStatistics(grad_.attributes);
    const bool matches =
        shares("x") && shares("scale") &&
        (forward.input("bias") != kNoValue || draft_.input("bias") == kNoValue) &&
        std::ranges::all_of(std::array{"epsilon", "groups", "data_format"}, agrees) &&
        runs == UsesRunningStatistics(norm->attributes) &&
        (!runs || (forward.input("mean") == draft_.input("mean_out") &&
                   forward.input("variance") == draft_.input("variance_out")));
    return matches ? norm : nullptr;
  }

  /// Whether no other input needs `sloped`, which the fused node would then read and write.
  bool IsReadOnce(ValueId sloped, const Node& slope) const {
    std::vector<ValueId> others = grad_.inputs;
    others.erase(std::ranges::find(others, sloped));
    return !program_.Needs(others, slope);
  }

  const Node& Supersede() {
    if (UsesRunningStatistics(grad_.attributes) && draft_.input("mean_out") != kNoValue) {
      // The fused ops take the statistics only as a norm saves them.
      const ValueId variance = program_.Cast(draft_.input("variance_out"),
                                             ComputeDType(program_.dtype(grad_.inputs[0])));
      const ValueId epsilon = program_.AddNumber(grad_.attributes.at("epsilon").number());
      draft_.inputs["saved_mean"] = draft_.input("mean_out");
      draft_.inputs["saved_variance"] =
          program_.Add("rsqrt", {program_.Add("add", {variance, epsilon})});
    }
    const ValueId fresh = draft_.Emit(program_);
    if (!program_[grad_.output()].users.empty()) program_.Replace(grad_.output(), fresh);
    return *program_.ProducerOf(fresh);
  }

  Program& program_;
  const Node& grad_;
  Draft draft_;
  bool is_batch_;
  const char* incoming_;
};

}  // namespace

void FuseGradients(Program& program, const PassContext& /*context*/) {
  for (const NodeId id : program.Schedule()) {
    const Node& node = program.node(id);
    if (node.inputs.empty()) continue;  // It has been dropped.
    const auto conv = std::ranges::find(ConvOps(), node.op, &ConvOp::name);
    if (conv != ConvOps().end() && conv->role == ConvRole::kGrad && !conv->kind.transposed) {
      TransposeInputGrad(program, node, conv->kind);
    } else if (node.op == "batch_norm_grad" || node.op == "group_norm_grad") {
      NormGrad(program, node).Fuse();
    }
  }
}

}  // namespace phi::inline v1::graph
