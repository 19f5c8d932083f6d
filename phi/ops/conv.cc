#include "phi/core/text.h"
#include "phi/infermeta/conv_ops.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

std::vector<AttributeDef> AttributesOf(const ConvOp& op) {
  std::vector<AttributeDef> attributes = {{"strides", AttributeType::kList, Dims{1}},
                                          {"paddings", AttributeType::kList, Dims{0}},
                                          {"padding_algorithm", AttributeType::kName, "EXPLICIT"},
                                          {"dilations", AttributeType::kList, Dims{1}},
                                          {"groups", AttributeType::kInteger, 1},
                                          {"data_format", AttributeType::kName, "NCHW"}};
  if (op.kind.transposed) {
    attributes.push_back({"output_padding", AttributeType::kList, Dims{}});
    attributes.push_back({"output_size", AttributeType::kList, Dims{}});
  }
  if (op.role == ConvRole::kFused) {
    attributes.push_back({"activation", AttributeType::kName, "relu"});
    attributes.push_back({"fuse_alpha", AttributeType::kReal, 0.0});
    attributes.push_back({"split_channels", AttributeType::kList, Dims{}});
  }
  return attributes;
}

void AddOperands(const ConvOp& op, OpDef& def) {
  const std::string input = op.kind.transposed ? "x" : "input";
  const auto add_follower = [&](std::string name, bool optional) {
    def.inputs.push_back({std::move(name), InputRole::kFollower, optional});
  };
  def.inputs = {{input}, {"filter"}};
  switch (op.role) {
    case ConvRole::kPlain:
      def.outputs = {{"out"}};
      break;
    case ConvRole::kFused:
      add_follower("bias", true);
      add_follower("residual_data", true);
      def.outputs = {{.name = "output", .in_place_of = 3}};
      break;
    case ConvRole::kGrad:
      add_follower("out_grad", false);
      def.outputs = {{input + "_grad", 0}, {"filter_grad", 1}};
      break;
    case ConvRole::kDoubleGrad:
      add_follower("grad_out", false);
      add_follower("grad_" + input + "_grad", true);
      add_follower("grad_filter_grad", true);
      def.outputs = {{input + "_grad", 0}, {"filter_grad", 1}, {"grad_out_grad", 2}};
      break;
  }
}

std::string SummaryOf(const ConvOp& op) {
  if (op.role == ConvRole::kGrad) return "The gradients of " + op.family + "'s input and filter.";
  if (op.role == ConvRole::kDoubleGrad) return "The gradients of " + op.family + "_grad.";
  if (op.role == ConvRole::kFused) return "activation(" + op.family + " + bias + residual_data).";
  return StrCat("A ", op.kind.spatial_rank, "-D ", op.kind.transposed ? "transposed " : "",
                "convolution, whose filter is [", op.kind.transposed ? "in, out" : "out, in",
                " / groups, taps...].");
}

std::string SampleOf(const ConvOp& op, const OpDef& def) {
  const auto shape = [&](std::int64_t outer, std::int64_t side) {
    Dims dims = Dims::Filled(2 + op.kind.spatial_rank, side);
    dims[0] = outer;
    dims[1] = 8;
    return dims;
  };
  const Dims input = shape(2, 7);
  const Dims filter = shape(8, 3);
  const Dims output = shape(2, op.kind.transposed ? 9 : 5);
  return op.role == ConvRole::kFused ? FloatSample(def, {input, filter, {8}, output})
                                     : FloatSample(def, {input, filter, output, input, filter});
}

}  // namespace

void DefineConvOps(Registry& registry) {
  for (const ConvOp& op : ConvOps()) {
    OpDef def{.name = op.name,
              .attributes = AttributesOf(op),
              .infer_meta = std::bind_front(InferConvOp, op),
              .precision = PrecisionClass::kLow,
              .separate_outputs = true};
    AddOperands(op, def);
    def.summary = SummaryOf(op);
    def.samples = {SampleOf(op, def)};
    if (op.role == ConvRole::kGrad || op.role == ConvRole::kDoubleGrad) def.forward_op = op.family;
    if (op.name == "conv2d_double_grad") def.aliases = {"conv2d_grad_grad"};
    registry.AddOp(std::move(def));
  }
}

}  // namespace phi::inline v1
