// Each layer's gradient is the slope of its forward op, and repeats bit for bit.
#include "tests/support/every_op.h"
#include "tests/support/finite_differences.h"

namespace phi::testing {
namespace {

using Arrays = std::map<std::string, Array>;

constexpr std::array kProblems = {
    "sum x=float64[3,4,2] axis=[0,2]",
    "mean x=float64[3,4,2] axis=1 keepdim=true",
    "max x=float64[3,4] axis=0",
    "amin x=float64[3,4]",
    "batch_norm x=float64[3,2,4] scale=float64[2] bias=float64[2]",
    "fused_batch_norm_act x=float64[3,4,2] scale=float64[2] bias=float64[2] act_type=gelu",
    "fused_bn_add_activation x=float64[3,4,2] z=float64[3,4,2] scale=float64[2] bias=float64[2]",
    "group_norm x=float64[2,6,3] scale=float64[6] bias=float64[6] groups=2",
    "add_group_norm_silu x=float64[2,4,3] residual=float64[2,4,3] scale=float64[4] groups=2 "
    "activation=silu",
    "instance_norm x=float64[2,3,5] scale=float64[3] bias=float64[3]",
    "layer_norm x=float64[3,2,4] scale=float64[8] bias=float64[8]",
    "rms_norm x=float64[3,5] scale=float64[5]",
    "softmax x=float64[3,4,2] axis=1",
    "log_softmax x=float64[3,4]",
    "cross_entropy_with_softmax input=float64[3,4] label=float64[3,4] soft_label=true",
    "pool2d x=float64[1,2,5,5] kernel_size=3 strides=2 paddings=1",
    "pool3d x=float64[1,1,4,4,4] kernel_size=3 strides=2 ceil_mode=true pooling_type=avg",
    "max_pool1d_with_index x=float64[2,2,7] kernel_size=2 dilations=2",
    "bicubic_interp x=float64[1,2,3,4] out_h=5 out_w=3 align_corners=false",
    "trilinear_interp x=float64[1,1,2,3,3] scale=1.5",
    "pad3d x=float64[1,2,3,4] paddings=[2,1,0,2] mode=reflect",
    "pixel_shuffle x=float64[1,4,2,3] upscale_factor=2",
    "prelu x=float64[2,3,4] alpha=float64[3] mode=channel",
    "prelu x=float64[2,3,4] alpha=float64[1,3,4] mode=element",
    "prelu x=float64[2,3,4] alpha=float64[4] mode=channel data_format=NLC",
    "prelu x=float64[5] alpha=float64[1]",
};

class LayerGrad : public TargetTest {
 protected:
  // Calls an op with the arrays of its inputs' names, and gives its outputs by name.
  Arrays Run(const std::string& op, const Arrays& arrays, const AttributeMap& attributes) {
    const OpDef& def = GlobalRegistry().FindOp(op);
    std::vector<Tensor> tensors;
    for (const InputDef& input : def.inputs) {
      const DType dtype = input.name == "mask" ? DType::kInt32 : DType::kFloat64;
      tensors.push_back(arrays.contains(input.name) ? Upload(dtype, arrays.at(input.name))
                                                    : Tensor());
    }
    const std::vector<Tensor> outputs = Call(
        context_, op, std::vector<Input>(tensors.begin(), tensors.end()), AsArguments(attributes));
    Arrays results;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].defined()) results[def.outputs[i].name] = Download(outputs[i]);
    }
    return results;
  }
};

TEST_P(LayerGrad, MatchesFiniteDifferencesAndRepeats) {
  for (const char* problem : kProblems) {
    const Signature signature = ParseProblem(problem);
    const OpDef& op = GlobalRegistry().FindOp(signature.op);
    Arrays inputs;
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      if (signature.inputs[i].is_tensor())
        inputs[op.inputs[i].name] =
            RandomArray(random_, DType::kFloat64, signature.inputs[i].shape);
    }
    Arrays all = Run(op.name, inputs, signature.attributes);
    const std::string result = all.contains("loss") ? "loss" : op.outputs[0].name;
    const Array weights = all[result + "_grad"] =
        RandomArray(random_, DType::kFloat64, all[result].shape);
    all.insert(inputs.begin(), inputs.end());
    const auto loss = [&] {
      return Dot(weights, Run(op.name, inputs, signature.attributes)[result]);
    };
    Arrays again = Run(op.name + "_grad", all, signature.attributes);
    for (const auto& [name, gradient] : Run(op.name + "_grad", all, signature.attributes)) {
      EXPECT_TRUE(Near(gradient,
                       FiniteDifferences(inputs.at(name.substr(0, name.rfind('_'))), false, loss),
                       {1e-6, 1e-6}))
          << problem << ": " << name;
      EXPECT_TRUE(Near(gradient, again[name])) << problem << ": " << name;
    }
  }
}

PHI_TEST_ON_BOTH_DEVICES(LayerGrad);

}  // namespace
}  // namespace phi::testing
