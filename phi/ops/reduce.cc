#include "phi/infermeta/reduce.h"
#include "phi/ops/definitions.h"

namespace phi::inline v1 {
namespace {

OpDef Reduction(std::string name, InferMetaFunction infer_meta, std::string summary) {
  return {.name = std::move(name),
          .inputs = {{"x"}},
          .outputs = {{"out"}},
          .attributes = {{"axis", AttributeType::kList, Dims{}},
                         {"keepdim", AttributeType::kBool, false}},
          .infer_meta = std::move(infer_meta),
          .summary = std::move(summary),
          .samples = {"x=float32[8,8] axis=1", "x=float32[2,3,4] axis=[0,2] keepdim=true"}};
}

}  // namespace

void DefineReduceOps(Registry& registry) {
  OpDef sum = Reduction("sum", InferSum, "The sum over some axes, or over all.");
  sum.attributes.insert(sum.attributes.begin() + 1, {"dtype", AttributeType::kName, "undefined"});
  OpDef mean = Reduction("mean", InferMean, "The mean over some axes, or over all.");
  mean.integers_as = DType::kFloat64;
  for (OpDef op : {sum, mean}) {
    op.aliases = {"reduce_" + op.name};
    op.precision = PrecisionClass::kFloat32;
    registry.AddOp(op);
    registry.AddOp(GradientOf(op, {{"x"}, Follower("out_grad")}, {"x"},
                              {"x=float32[8,8] out_grad=float32[8] axis=1"}));
  }

  for (const auto& [name, which] : {std::pair("max", "largest"), {"min", "smallest"}}) {
    for (const std::string prefix : {"", "a"}) {
      const OpDef op = Reduction(prefix + name, InferExtreme,
                                 StrCat("The ", which, " element over some axes, or over all."));
      registry.AddOp(op);
      registry.AddOp(GradientOf(op, {{"x"}, Follower("out"), Follower("out_grad")}, {"x"},
                                {"x=float32[8,8] out=float32[8] out_grad=float32[8] axis=1"}));
    }
    registry.AddOp({.name = StrCat("arg", name),
                    .inputs = {{"x"}},
                    .outputs = {{"out"}},
                    .attributes = {{"axis", AttributeType::kInteger, -1},
                                   {"keepdims", AttributeType::kBool, false},
                                   {"flatten", AttributeType::kBool, false},
                                   {"dtype", AttributeType::kName, DType::kInt64}},
                    .infer_meta = InferArgExtreme,
                    .precision = PrecisionClass::kExempt,
                    .summary = StrCat("The index of the first ", which, " element along an axis."),
                    .samples = {"x=float32[8,8]", "x=float32[2,3,4] flatten=true"}});
  }
}

}  // namespace phi::inline v1
