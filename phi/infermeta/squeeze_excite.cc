#include "phi/infermeta/squeeze_excite.h"

#include "phi/core/activation.h"
#include "phi/core/text.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {

bool HasHardGate(const AttributeMap& attributes) {
  const std::string& gate = attributes.at("gate").name();
  if (gate != "sigmoid" && gate != "hardsigmoid")
    Reject("gate must be sigmoid or hardsigmoid, got '", gate, "'");
  return gate == "hardsigmoid";
}

std::vector<TensorMeta> InferSqueezeExcite(List<TensorMeta> inputs,
                                           const AttributeMap& attributes) {
  const Image image(inputs[0], attributes);
  const TensorMeta& weight = inputs[kSqueezeWeight];
  if (image.sizes.empty()) Reject("'x' must have a spatial dim, got shape ", image.shape);
  if (weight.rank() != 2) Reject("'squeeze_weight' must be a matrix, got shape ", weight.shape);
  const std::int64_t units = weight.shape[0];
  RequireShape("squeeze_weight", weight, {units, image.channels()});
  RequireShape("squeeze_bias", inputs[kSqueezeBias], {units});
  RequireShape("excite_weight", inputs[kExciteWeight], {image.channels(), units});
  RequireShape("excite_bias", inputs[kExciteBias], {image.channels()});
  ParseActivation(attributes.at("activation").name());
  HasHardGate(attributes);
  return {image.Like(inputs[0].dtype, image.shape)};
}

}  // namespace phi::inline v1
