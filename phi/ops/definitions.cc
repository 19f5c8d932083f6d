#include "phi/ops/definitions.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {

OpDef GradientOf(const OpDef& forward, std::vector<InputDef> input_defs,
                 List<std::string> variables, std::vector<std::string> samples) {
  OpDef op = forward;
  op.name += "_grad";
  for (std::string& alias : op.aliases) alias += "_grad";
  op.forward_op = forward.name;
  op.summary = "The gradient of " + forward.name + ".";
  op.samples = std::move(samples);
  op.inputs = std::move(input_defs);
  op.outputs.clear();
  for (const std::string& name : variables) {
    OutputDef& output = op.outputs.emplace_back(OutputDef{name + "_grad"});
    if (const int place = PlaceOf(op.inputs, name); place >= 0) output.gradient_of = place;
  }
  op.infer_meta = [forward, defs = op.inputs, outputs = op.outputs](
                      List<TensorMeta> inputs, const AttributeMap& attributes) {
    const auto named = [&](const std::string& name) {
      const int place = PlaceOf(defs, name);
      return place < 0 ? TensorMeta::Absent() : inputs[place];
    };
    std::vector<TensorMeta> metas(forward.inputs.size());
    std::ranges::transform(forward.inputs, metas.begin(), named, &InputDef::name);
    metas = forward.infer_meta(metas, attributes);
    for (std::size_t i = 0; i < metas.size(); ++i) {
      for (const std::string& name : {forward.outputs[i].name, forward.outputs[i].name + "_grad"})
        RequireShape(name, named(name), metas[i].shape);
    }
    metas.clear();
    for (const OutputDef& output : outputs) {
      const TensorMeta& input = inputs[output.gradient_of.value_or(0)];
      metas.push_back(input.is_absent() ? input
                                        : PackedAs(forward.layout, input, inputs[0], attributes));
    }
    return metas;
  };
  return op;
}

}  // namespace phi::inline v1
