#include "phi/infermeta/resample.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

void DefineResampling(Registry& registry, const std::string& method, int rank, std::string summary,
                      List<AttributeDef> own_attributes = {}) {
  const int sample_rank = 2 + (rank == Image::kAnyRank ? 2 : rank);
  const std::string sample = StrCat("x=float32", Dims::Filled(sample_rank, 3), " scale=2");
  OpDef op{.name = method + "_interp",
           .aliases = {method + "_interp_v2"},
           .inputs = {{"x"}},
           .outputs = {{"output"}},
           .attributes = {{"data_format", AttributeType::kName, "NCHW"},
                          {"out_d", AttributeType::kInteger, 0},
                          {"out_h", AttributeType::kInteger, 0},
                          {"out_w", AttributeType::kInteger, 0},
                          {"scale", AttributeType::kRealList, Dims{}},
                          {"interp_method", AttributeType::kName, method},
                          {"align_corners", AttributeType::kBool, true},
                          {"align_mode", AttributeType::kInteger, 1},
                          {"coordinate_mode", AttributeType::kName, "auto"}},
           .infer_meta =
               [method, rank](List<TensorMeta> inputs, const AttributeMap& attributes) {
                 if (const std::string& name = attributes.at("interp_method").name();
                     name != method)
                   Reject("interp_method must be ", method, " for this op, got '", name, "'");
                 return std::vector{ResampleGeometry(inputs[0], attributes, rank).result};
               },
           .layout = OperandLayout::kImages,
           .summary = std::move(summary),
           .samples = {sample}};
  op.attributes.insert(op.attributes.end(), own_attributes.begin(), own_attributes.end());
  registry.AddOp(op);
  Dims doubled = Dims::Filled(sample_rank, 6);
  doubled[0] = doubled[1] = 3;
  registry.AddOp(GradientOf(op, {{"x"}, Follower("output_grad")}, {"x"},
                            {StrCat("output_grad=float32", doubled, " ", sample)}));
}

}  // namespace

void DefineResampleOps(Registry& registry) {
  DefineResampling(registry, "nearest", Image::kAnyRank,
                   "An image of 1 to 3 dims at another size, from the nearest pixels.",
                   {{"nearest_mode", AttributeType::kName, "auto"}});
  DefineResampling(registry, "linear", 1, "A signal at another length, by linear interpolation.");
  DefineResampling(registry, "bilinear", 2, "An image at another size, by linear interpolation.");
  DefineResampling(registry, "trilinear", 3, "A volume at another size, by linear interpolation.");
  DefineResampling(registry, "bicubic", 2, "An image at another size, by cubic interpolation.",
                   {{"cubic_coeff_a", AttributeType::kReal, -0.75}});
}

}  // namespace phi::inline v1
