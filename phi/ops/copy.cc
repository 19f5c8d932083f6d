#include "phi/infermeta/copy.h"
#include "phi/infermeta/elementwise.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

using Metas = std::vector<TensorMeta>;

void DefinePadding(Registry& registry) {
  OpDef pad{.name = "pad",
            .inputs = {{"x"}},
            .outputs = {{"out"}},
            .attributes = {{"paddings", AttributeType::kIntegerList, Dims{0}},
                           {"pad_value", AttributeType::kReal, 0.0}},
            .infer_meta =
                [](List<TensorMeta> inputs, const AttributeMap& attributes) {
                  return Metas{Padding(inputs[0], attributes).result};
                },
            .summary = "x with a constant before and after it in each dim.",
            .samples = {"x=float32[4,4] paddings=[1,0,2,2]"}};
  registry.AddOp(pad);
  registry.AddOp(GradientOf(pad, {{"x"}, Follower("out_grad")}, {"x"},
                            {"out_grad=float32[5,8] " + pad.samples[0]}));

  pad.name = "pad3d";
  pad.attributes.insert(pad.attributes.begin() + 1, {"mode", AttributeType::kName, "constant"});
  pad.attributes.push_back({"data_format", AttributeType::kName, "NCHW"});
  pad.summary =
      "An image of 1 to 3 dims, with a constant, reflected, replicated or circular border.";
  pad.samples = {"x=float32[1,2,4,4] paddings=1 mode=reflect",
                 "x=float32[1,2,4,4] paddings=1 mode=replicate"};
  registry.AddOp(pad);
  const std::string out_grad = "out_grad=float32[1,2,6,6] ";
  registry.AddOp(GradientOf(pad, {{"x"}, Follower("out_grad")}, {"x"},
                            {out_grad + pad.samples[0], out_grad + pad.samples[1]}));
}

void DefineConcat(Registry& registry) {
  const InputDef parts{.name = "x", .is_list = true};
  const OpDef concat{.name = "concat",
                     .inputs = {parts},
                     .outputs = {{"out"}},
                     .attributes = {{"axis", AttributeType::kInteger, 0}},
                     .infer_meta =
                         [](List<TensorMeta> inputs, const AttributeMap& attributes) {
                           return Metas{InferConcat(inputs, attributes)};
                         },
                     .promotion = Promotion::kTable,
                     .summary = "The tensors x, one after another along an axis.",
                     .samples = {"x[0]=float32[2,3] x[1]=float32[2,5] axis=1"}};
  registry.AddOp(concat);
  OpDef grad = GradientOf(concat, {parts, Follower("out_grad")}, {"x"},
                          {"out_grad=float32[2,8] " + concat.samples[0]});
  grad.outputs[0].is_list = true;
  grad.infer_meta = [](List<TensorMeta> inputs, const AttributeMap& attributes) {
    const List<TensorMeta> x = inputs.first(inputs.size() - 1);
    RequireShape("out_grad", inputs.back(), InferConcat(x, attributes).shape);
    Metas gradients(x.size());
    std::ranges::transform(x, gradients.begin(), InferGradientOf);
    return gradients;
  };
  registry.AddOp(grad);
}

void DefineCastEach(Registry& registry) {
  registry.AddOp({.name = "cast_each",
                  .inputs = {{.name = "x", .is_list = true}},
                  .outputs = {{.name = "out", .is_list = true}},
                  .attributes = {{"dtype", AttributeType::kName, DType::kFloat32}},
                  .infer_meta =
                      [](List<TensorMeta> inputs, const AttributeMap& attributes) {
                        Metas outputs(inputs.size());
                        std::ranges::transform(inputs, outputs.begin(), DenseLike);
                        for (TensorMeta& out : outputs)
                          out.dtype = ParseDType(attributes.at("dtype").name());
                        return outputs;
                      },
                  .precision = PrecisionClass::kExempt,
                  .layout = OperandLayout::kDense,
                  .summary = "Each of the tensors x in another dtype.",
                  .samples = {"x[0]=float32[2,3] x[1]=float32[5] dtype=float16"}});
}

void DefineSplit(Registry& registry, std::string name, const AttributeDef& sizes,
                 std::string summary, const std::string& sample_sizes) {
  const OpDef split{.name = std::move(name),
                    .inputs = {{"x"}},
                    .outputs = {{.name = "out", .is_list = true}},
                    .attributes = {sizes, {"axis", AttributeType::kInteger, 0}},
                    .infer_meta = InferSplit,
                    .summary = std::move(summary),
                    .samples = {"x=float32[4,3] " + sample_sizes}};
  registry.AddOp(split);
  OpDef grad = GradientOf(split, {{.name = "out_grad", .is_list = true}}, {"x"},
                          {"out_grad[0]=float32[2,3] out_grad[1]=float32[2,3]"});
  grad.infer_meta = [](List<TensorMeta> parts, const AttributeMap& attributes) {
    const TensorMeta whole = InferConcat(parts, attributes);
    // The parts say enough by themselves, so the defaults are not held against them.
    const bool has_sizes = attributes.contains("num")
                               ? attributes.at("num").integer() != 1
                               : !attributes.at("sections").integers().empty();
    const Metas expected =
        has_sizes ? InferSplit({whole}, attributes) : Metas(parts.begin(), parts.end());
    if (expected.size() != parts.size())
      Reject("the split has ", expected.size(), " parts, but 'out_grad' has ", parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i)
      RequireShape(StrCat("out_grad[", i, "]"), parts[i], expected[i].shape);
    return Metas{whole};
  };
  registry.AddOp(grad);
}

void DefineShuffle(Registry& registry, bool to_pixels) {
  const auto infer = [](bool direction) {
    return [direction](List<TensorMeta> inputs, const AttributeMap& attributes) {
      return Metas{InferShuffle(inputs[0], attributes, direction)};
    };
  };
  const std::string factor = to_pixels ? "upscale_factor" : "downscale_factor";
  const std::string sample = "=float32[2,4,4,4] " + factor + "=2";
  const OpDef op{.name = to_pixels ? "pixel_shuffle" : "pixel_unshuffle",
                 .inputs = {{"x"}},
                 .outputs = {{"out"}},
                 .attributes = {{factor, AttributeType::kInteger, 1},
                                {"data_format", AttributeType::kName, "NCHW"}},
                 .infer_meta = infer(to_pixels),
                 .summary = to_pixels ? "Moves runs of channels into square blocks of pixels."
                                      : "Moves square blocks of pixels into runs of channels.",
                 .samples = {"x" + sample}};
  registry.AddOp(op);
  OpDef grad = GradientOf(op, {{"out_grad"}}, {"x"}, {"out_grad" + sample});
  grad.infer_meta = infer(!to_pixels);
  registry.AddOp(grad);
}

}  // namespace

void DefineCopyOps(Registry& registry) {
  DefinePadding(registry);
  DefineConcat(registry);
  DefineCastEach(registry);
  DefineSplit(registry, "split", {"sections", AttributeType::kIntegerList, Dims{}},
              "x, cut along an axis into parts of the given sizes.", "sections=[1,-1]");
  DefineSplit(registry, "split_with_num", {"num", AttributeType::kInteger, 1},
              "x, cut along an axis into equal parts.", "num=2");
  DefineShuffle(registry, /*to_pixels=*/true);
  DefineShuffle(registry, /*to_pixels=*/false);
}

}  // namespace phi::inline v1
