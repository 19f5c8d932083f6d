#include "phi/infermeta/channel_norm.h"
#include "phi/infermeta/arguments.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

AttributeDef Epsilon() { return {"epsilon", AttributeType::kReal, 1e-5}; }

InputDef Unused(std::string name) { return Follower(std::move(name), /*optional=*/true); }
InputDef ReserveSpace() { return {"reserve_space", InputRole::kFixed, /*optional=*/true}; }
AttributeDef Format(const char* usual) { return {"data_format", AttributeType::kName, usual}; }

// Every input but the reserve space, for two samples of four channels.
std::string Sample(NormKind kind, const OpDef& op) {
  const ChannelNormInputs<int> places = PlacesOfInputs(kind, op);
  const Dims saved = kind == NormKind::kGroup ? Dims{2, 2} : Dims{kind == NormKind::kBatch ? 4 : 8};
  std::string sample;
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    const InputDef& input = op.inputs[i];
    if (input.role == InputRole::kFixed) continue;
    const Dims own = i == places.saved_mean || i == places.saved_variance ? saved : Dims{4};
    sample += StrCat(input.name, "=float32",
                     input.role == InputRole::kScale ? own : Dims{2, 4, 4, 4}, " ");
  }
  return sample + (kind == NormKind::kGroup ? "groups=2" : "epsilon=0.001");
}

// Adds `op`, and its gradient by `variables`.
void Define(Registry& registry, NormKind kind, OpDef op, std::vector<InputDef> gradient_inputs,
            List<std::string> variables) {
  op.layout = OperandLayout::kImages;
  OpDef grad = GradientOf(op, std::move(gradient_inputs), variables, {});
  // A dense block normalises slices of its last concat.
  if (kind == NormKind::kBatch) op.layout = OperandLayout::kImagesOrSlice;
  for (OutputDef& output : grad.outputs) {
    // The gradient of z exists whether or not z is given.
    if (output.name == "z_grad") output.gradient_of.reset();
  }
  for (OpDef* each : {&op, &grad}) {
    each->infer_meta = InferChannelNorm(kind, *each);
    each->samples = {Sample(kind, *each)};
    registry.AddOp(*each);
  }
}

OpDef BatchNorm(std::string name, std::vector<InputDef> inputs,
                std::vector<AttributeDef> attributes, std::string summary) {
  OpDef op{.name = std::move(name),
           .inputs = std::move(inputs),
           .attributes = std::move(attributes),
           .summary = std::move(summary)};
  op.outputs = {{.name = "out", .in_place_of = 0},
                {.name = "mean_out", .in_place_of = PlaceOf(op.inputs, "mean")},
                {.name = "variance_out", .in_place_of = PlaceOf(op.inputs, "variance")},
                {"saved_mean"},
                {"saved_variance"},
                {"reserve_space"}};
  for (const char* flag : {"use_global_stats", "trainable_statistics", "unbiased_variance"})
    op.attributes.push_back({flag, AttributeType::kBool, false});
  return op;
}

void DefineBatchNorms(Registry& registry) {
  const AttributeDef is_test{"is_test", AttributeType::kBool, false};
  const AttributeDef momentum{"momentum", AttributeType::kReal, 0.9};
  const InputDef scale = Parameter("scale");
  const InputDef bias = Parameter("bias");
  const InputDef mean = Parameter("mean");
  const InputDef variance = Parameter("variance");
  const InputDef saved_mean = Parameter("saved_mean");
  const InputDef saved_variance = Parameter("saved_variance");
  Define(registry, NormKind::kBatch,
         BatchNorm("batch_norm", {{"x"}, mean, variance, scale, bias},
                   {is_test, momentum, Epsilon(), Format("NCHW")},
                   "Each channel normalised over the batch, or by its running statistics."),
         {{"x"},
          scale,
          bias,
          Parameter("mean_out"),
          Parameter("variance_out"),
          saved_mean,
          saved_variance,
          ReserveSpace(),
          Follower("out_grad")},
         {"x", "scale", "bias"});

  // Paddle's fused forms are channels-last.
  const std::vector<AttributeDef> fused = {momentum,
                                           Epsilon(),
                                           {"act_type", AttributeType::kName, "relu"},
                                           {"fuse_alpha", AttributeType::kReal, 0.0},
                                           Format("NHWC"),
                                           is_test};
  std::vector<InputDef> saved = {{"x"},      scale,          bias,           Unused("out"),
                                 saved_mean, saved_variance, ReserveSpace(), Follower("out_grad")};
  Define(registry, NormKind::kBatch,
         BatchNorm("fused_batch_norm_act", {{"x"}, scale, bias, mean, variance}, fused,
                   "The activation of a batch norm."),
         saved, {"x", "scale", "bias"});
  saved.push_back(Unused("z"));
  Define(registry, NormKind::kBatch,
         BatchNorm("fused_bn_add_activation", {{"x"}, Follower("z"), scale, bias, mean, variance},
                   fused, "The activation of a batch norm plus z."),
         saved, {"x", "z", "scale", "bias"});
}

void DefineFoldBatchNorms(Registry& registry) {
  registry.AddOp(
      {.name = "fold_batch_norms",
       .inputs = {{.name = "x", .is_list = true}},
       .outputs = {{.name = "out", .is_list = true}},
       .attributes = {Epsilon(), {"dtype", AttributeType::kName, DType::kFloat32}},
       .infer_meta = InferFoldedBatchNorms,
       .precision = PrecisionClass::kExempt,
       .layout = OperandLayout::kDense,
       .summary = "The weights and the bias of each layer, with its batch norm folded in.",
       .samples = {"x[0]=float32[2,3] x[1]=float32[2] x[2]=float32[2] x[3]=float32[2] "
                   "x[4]=float32[2]"}});
}

void DefineGroupNorms(Registry& registry) {
  const InputDef scale = Parameter("scale");
  const InputDef bias = Parameter("bias");
  const InputDef mean{"mean", InputRole::kScale};
  const InputDef variance{"variance", InputRole::kScale};
  const OutputDef y{.name = "y", .in_place_of = 0};
  OpDef group{.name = "group_norm",
              .inputs = {{"x"}, scale, bias},
              .outputs = {y, {"mean"}, {"variance"}},
              .attributes = {Epsilon(), {"groups", AttributeType::kInteger, -1}, Format("NCHW")},
              .precision = PrecisionClass::kFloat32,
              .summary = "Each group of channels of each sample, normalised."};
  Define(registry, NormKind::kGroup, group,
         {{"x"}, scale, bias, Unused("y"), mean, variance, Follower("y_grad")},
         {"x", "scale", "bias"});

  const InputDef residual = Follower("residual", /*optional=*/true);
  group.name = "add_group_norm_silu";
  group.inputs.insert(group.inputs.begin() + 1, residual);
  group.outputs.insert(group.outputs.begin() + 1, {.name = "residual_out", .in_place_of = 1});
  group.attributes.insert(group.attributes.end(), {{"activation", AttributeType::kName, "identity"},
                                                   {"fuse_alpha", AttributeType::kReal, 0.0}});
  group.summary = "The activation of the group norm of x + residual.";
  Define(registry, NormKind::kGroup, group,
         {{"x"},
          residual,
          scale,
          bias,
          mean,
          variance,
          Follower("y_grad"),
          Follower("residual_out_grad", /*optional=*/true)},
         {"x", "scale", "bias"});

  Define(registry, NormKind::kInstance,
         {.name = "instance_norm",
          .inputs = {{"x"}, scale, bias},
          .outputs = {y, {"saved_mean"}, {"saved_variance"}},
          .attributes = {Epsilon(), Format("NCHW")},
          .summary = "Each channel of each sample, normalised."},
         {{"x"},
          scale,
          bias,
          {"saved_mean", InputRole::kScale},
          {"saved_variance", InputRole::kScale},
          Follower("y_grad")},
         {"x", "scale", "bias"});
}

}  // namespace

void DefineChannelNormOps(Registry& registry) {
  DefineBatchNorms(registry);
  DefineFoldBatchNorms(registry);
  DefineGroupNorms(registry);
}

}  // namespace phi::inline v1
