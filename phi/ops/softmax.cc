#include "phi/infermeta/softmax.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {

void DefineSoftmaxOps(Registry& registry) {
  const AttributeDef axis{"axis", AttributeType::kInteger, -1};
  for (const auto& [name, summary] :
       {std::pair("softmax", "exp(x), divided by its sum along an axis."),
        {"log_softmax", "The logarithm of softmax."}}) {
    const OpDef op{.name = name,
                   .inputs = {{"x"}},
                   .outputs = {{.name = "out", .in_place_of = 0}},
                   .attributes = {axis},
                   .infer_meta = InferSoftmax,
                   .precision = PrecisionClass::kFloat32,
                   .layout = OperandLayout::kDense,
                   .summary = summary,
                   .samples = {"x=float32[8,8]", "x=float32[2,5,3] axis=1"}};
    registry.AddOp(op);
    OpDef grad = GradientOf(op, {{"out"}, Follower("out_grad")}, {"x"},
                            {"out=float32[8,8] out_grad=float32[8,8]"});
    grad.infer_meta = InferSoftmaxGrad;
    grad.layout = OperandLayout::kImages;
    registry.AddOp(grad);
  }

  const OpDef loss{.name = "cross_entropy_with_softmax",
                   .aliases = {"softmax_with_cross_entropy"},
                   .inputs = {{"input"}, Indices("label")},
                   .outputs = {{.name = "softmax", .in_place_of = 0}, {"loss"}},
                   .attributes = {{"soft_label", AttributeType::kBool, false},
                                  {"use_softmax", AttributeType::kBool, true},
                                  {"numeric_stable_mode", AttributeType::kBool, true},
                                  {"ignore_index", AttributeType::kInteger, -100},
                                  axis},
                   .infer_meta = InferCrossEntropy,
                   .precision = PrecisionClass::kFloat32,
                   .layout = OperandLayout::kImages,
                   .summary = "The softmax of the scores, and its cross-entropy with each label.",
                   .samples = {"input=float32[8,5] label=int64[8,1]",
                               "input=float32[2,5,3] label=float32[2,5,3] soft_label=true axis=1"}};
  registry.AddOp(loss);
  OpDef grad = GradientOf(loss, {Indices("label"), {"softmax"}, Follower("loss_grad")}, {"input"},
                          {"label=int64[8,1] softmax=float32[8,5] loss_grad=float32[8,1]"});
  grad.infer_meta = InferCrossEntropyGrad;
  registry.AddOp(grad);
}

}  // namespace phi::inline v1
