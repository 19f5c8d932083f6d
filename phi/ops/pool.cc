#include "phi/infermeta/pool.h"
#include "phi/infermeta/squeeze_excite.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

// `name` as an image of two samples and three channels, with `side` pixels along each axis.
std::string Square(std::string_view name, DType dtype, int rank, std::int64_t side) {
  Dims shape = Dims::Filled(2 + rank, side);
  shape[0] = 2;
  shape[1] = 3;
  return StrCat(name, "=", dtype, shape, " ");
}

OpDef Pooling(std::string name, int rank, std::vector<AttributeDef> own_attributes) {
  OpDef op{.name = std::move(name),
           .inputs = {{"x"}},
           .outputs = {{"out"}},
           .attributes = {{"kernel_size", AttributeType::kList, Dims{}},
                          {"strides", AttributeType::kList, Dims{1}},
                          {"paddings", AttributeType::kList, Dims{0}}},
           .layout = OperandLayout::kImages,
           .samples = {Square("x", DType::kFloat32, rank, 6) + "kernel_size=2 strides=2"}};
  op.attributes.insert(op.attributes.end(), own_attributes.begin(), own_attributes.end());
  op.attributes.insert(op.attributes.end(),
                       {{"padding_algorithm", AttributeType::kName, "EXPLICIT"},
                        {"dilations", AttributeType::kList, Dims{1}}});
  return op;
}

OpDef SqueezeExcite() {
  return {
      .name = "squeeze_excite",
      .inputs = {{"x"},
                 {"squeeze_weight"},
                 Follower("squeeze_bias", /*optional=*/true),
                 {"excite_weight"},
                 Follower("excite_bias", /*optional=*/true)},
      .outputs = {{"out"}},
      .attributes = {{"activation", AttributeType::kName, "relu"},
                     {"fuse_alpha", AttributeType::kReal, 0.0},
                     {"gate", AttributeType::kName, "sigmoid"},
                     {"slope", AttributeType::kReal, 0.2},
                     {"offset", AttributeType::kReal, 0.5},
                     {"data_format", AttributeType::kName, "NCHW"}},
      .infer_meta = InferSqueezeExcite,
      .precision = PrecisionClass::kLow,
      .layout = OperandLayout::kImages,
      .summary = "Each channel times a gate, which two dense layers make of the channels' means.",
      .samples = {"x=float32[2,8,3,3] squeeze_weight=float32[2,8] excite_weight=float32[8,2]",
                  "x=float32[2,3,3,8] squeeze_weight=float32[2,8] squeeze_bias=float32[2] "
                  "excite_weight=float32[8,2] excite_bias=float32[8] gate=hardsigmoid "
                  "data_format=NHWC"}};
}

}  // namespace

void DefinePoolOps(Registry& registry) {
  registry.AddOp(SqueezeExcite());
  const AttributeDef ceil_mode{"ceil_mode", AttributeType::kBool, false};
  const AttributeDef global{"global_pooling", AttributeType::kBool, false};
  const AttributeDef adaptive{"adaptive", AttributeType::kBool, false};
  for (int rank = 1; rank <= 3; ++rank) {
    const AttributeDef format{"data_format", AttributeType::kName,
                              std::array{"NCL", "NCHW", "NCDHW"}[rank - 1]};
    const std::string out_grad = Square("out_grad", DType::kFloat32, rank, 3);

    OpDef pool = Pooling(StrCat("pool", rank, "d"), rank,
                         {ceil_mode,
                          {"exclusive", AttributeType::kBool, true},
                          format,
                          {"pooling_type", AttributeType::kName, "max"},
                          global,
                          adaptive});
    pool.infer_meta = [rank](List<TensorMeta> inputs, const AttributeMap& attributes) {
      return std::vector{PoolGeometry(inputs[0], attributes, rank).result};
    };
    pool.summary = "The largest element, or the mean, of each window.";
    pool.samples.push_back(pool.samples[0] + " pooling_type=avg");
    registry.AddOp(pool);
    registry.AddOp(GradientOf(pool,
                              {{"x"}, Follower("out", /*optional=*/true), Follower("out_grad")},
                              {"x"}, {out_grad + pool.samples[0], out_grad + pool.samples[1]}));

    OpDef indexed = Pooling(StrCat("max_pool", rank, "d_with_index"), rank,
                            {global, adaptive, ceil_mode, format});
    indexed.outputs.push_back({"mask"});
    indexed.infer_meta = [rank](List<TensorMeta> inputs, const AttributeMap& attributes) {
      return InferPoolWithIndex(inputs[0], attributes, rank);
    };
    indexed.summary = "The largest element of each window, and its place within its image.";
    registry.AddOp(indexed);
    OpDef grad =
        GradientOf(indexed, {{"x"}, Indices("mask"), Follower("out_grad")}, {"x"},
                   {out_grad + Square("mask", DType::kInt32, rank, 3) + indexed.samples[0]});
    grad.infer_meta = [infer = grad.infer_meta](List<TensorMeta> inputs,
                                                const AttributeMap& attributes) {
      if (inputs[1].dtype != DType::kInt32) Reject("'mask' must be int32, got ", inputs[1].dtype);
      return infer(inputs, attributes);
    };
    registry.AddOp(grad);
  }
}

}  // namespace phi::inline v1
