#include "phi/infermeta/channel_norm.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/norm.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1 {
namespace {

Dims StatisticsShape(NormKind kind, const Image& image, const AttributeMap& attributes) {
  const std::int64_t channels = image.channels();
  if (kind == NormKind::kBatch) return {channels};
  if (kind == NormKind::kInstance) {
    return {AreKnown(image.samples(), channels) ? CheckedMultiply(image.samples(), channels)
                                                : kUnknownDim};
  }
  const std::int64_t groups = attributes.at("groups").integer();
  if (groups < 1) Reject("groups must be at least 1, got ", groups);
  if (channels != kUnknownDim && (channels % groups != 0 || channels == 0))
    Reject("the input's ", channels, " channels do not divide into ", groups, " groups");
  return {image.samples(), groups};
}

void CheckMomentum(const Image& image, const AttributeMap& attributes) {
  const double momentum = attributes.at("momentum").number().real();
  if (!(momentum >= 0 && momentum <= 1))
    Reject("momentum must be from 0 to 1, got ", attributes.at("momentum"));
  if (IsSet(attributes, "unbiased_variance") && !UsesRunningStatistics(attributes) &&
      image.samples() == 1 && std::ranges::count(image.sizes, 1) == image.sizes.size())
    Reject("an unbiased variance needs two values in each channel, got shape ", image.shape);
}

// Checks which of its optional inputs a call has.
void RequireEnough(const ChannelNormInputs<int>& places, List<TensorMeta> inputs,
                   const AttributeMap& attributes) {
  const auto has = [&](int place) { return place >= 0 && inputs[place].is_tensor(); };
  if (has(places.running_mean) != has(places.running_variance))
    Reject("give both the running mean and the running variance, or neither");
  const bool uses_running = UsesRunningStatistics(attributes);
  if (!has(places.out_grad)) {
    if (uses_running && !has(places.running_mean))
      Reject("inference needs the running 'mean' and 'variance'");
    return;
  }
  if (!(has(places.saved_mean) && has(places.saved_variance)) &&
      !(uses_running && has(places.running_mean)))
    Reject("the gradient needs 'saved_mean' and 'saved_variance'");
  const Activation activation = NormActivation(attributes);
  if (places.z < 0 || has(places.z) || activation == Activation::kIdentity) return;
  if (!SlopeFollowsFromOutput(activation, attributes.at("fuse_alpha").number().real()))
    Reject("the gradient of this ", activation, " needs the input 'z'");
  if (!has(places.out)) Reject("the gradient of ", activation, " needs the input 'out' or 'z'");
}

}  // namespace

bool UsesRunningStatistics(const AttributeMap& attributes) {
  return IsSet(attributes, "use_global_stats") ||
         (IsSet(attributes, "is_test") && !IsSet(attributes, "trainable_statistics"));
}

Activation NormActivation(const AttributeMap& attributes) {
  for (const char* name : {"act_type", "activation"}) {
    const auto found = attributes.find(name);
    if (found != attributes.end() && !found->second.name().empty())
      return ParseActivation(found->second.name());
  }
  return Activation::kIdentity;
}

bool SlopeFollowsFromOutput(Activation activation, double leaky_slope) {
  return activation == Activation::kLeakyRelu
             ? leaky_slope >= 0
             : activation != Activation::kSilu && activation != Activation::kGelu &&
                   activation != Activation::kHardswish;
}

ChannelNormInputs<int> PlacesOfInputs(NormKind kind, const OpDef& op) {
  const auto place = [&](std::string_view name, std::string_view other = {}) {
    return std::max(PlaceOf(op.inputs, name), PlaceOf(op.inputs, other));
  };
  // A batch norm's `mean` is the running one, and a group norm's is that of the call.
  const bool runs = kind == NormKind::kBatch;
  return {.x = place("x"),
          .residual = place("residual"),
          .z = place("z"),
          .scale = place("scale"),
          .bias = place("bias"),
          .running_mean = runs ? place("mean", "mean_out") : -1,
          .running_variance = runs ? place("variance", "variance_out") : -1,
          .out = place("out", "y"),
          .saved_mean = place("saved_mean", runs ? "" : "mean"),
          .saved_variance = place("saved_variance", runs ? "" : "variance"),
          .out_grad = place("out_grad", "y_grad"),
          .residual_out_grad = place("residual_out_grad")};
}

InferMetaFunction InferChannelNorm(NormKind kind, const OpDef& op) {
  return [kind, places = PlacesOfInputs(kind, op), defs = op.inputs, outputs = op.outputs](
             List<TensorMeta> inputs, const AttributeMap& attributes) {
    const TensorMeta& x = inputs[0];
    const Image image(x, attributes);
    const TensorMeta statistics{ComputeDType(x.dtype), StatisticsShape(kind, image, attributes)};
    RequireEpsilon(attributes);
    NormActivation(attributes);
    if (kind == NormKind::kBatch) CheckMomentum(image, attributes);
    RequireEnough(places, inputs, attributes);
    for (int i = 1; i < std::ssize(inputs); ++i) {
      if (defs[i].role == InputRole::kFixed) continue;
      const bool is_saved = i == places.saved_mean || i == places.saved_variance;
      const Dims own = is_saved ? statistics.shape : Dims{image.channels()};
      RequireShape(defs[i].name, inputs[i], defs[i].role == InputRole::kScale ? own : x.shape);
    }

    std::vector<TensorMeta> results;
    for (const OutputDef& output : outputs) {
      // An output is shaped like the input that it is the gradient or the update of.
      const std::optional<int> model = output.gradient_of ? output.gradient_of : output.in_place_of;
      if (output.name == "reserve_space" || (model && inputs[*model].is_absent())) {
        results.push_back(TensorMeta::Absent());
      } else if (model && defs[*model].role == InputRole::kScale) {
        results.push_back({statistics.dtype, {image.channels()}});
      } else {
        results.push_back(model || output.name == "z_grad" ? image.Like(x.dtype, x.shape)
                                                           : statistics);
      }
    }
    return results;
  };
}

std::vector<TensorMeta> InferFoldedBatchNorms(List<TensorMeta> inputs,
                                              const AttributeMap& attributes) {
  if (inputs.size() % 5 != 0)
    Reject("x must list each layer's weights, mean, variance, scale and bias, got ", inputs.size(),
           " tensors");
  RequireEpsilon(attributes);
  const DType dtype = FloatDTypeOf(attributes, "dtype");
  std::vector<TensorMeta> outputs;
  for (std::size_t first = 0; first < inputs.size(); first += 5) {
    const TensorMeta& weights = inputs[first];
    if (weights.rank() == 0) Reject("x[", first, "] must have a dim for its channels");
    for (std::size_t i = first + 1; i < first + 5; ++i) {
      if (inputs[i].rank() != 1 || !MayBeEqual(inputs[i].shape[0], weights.shape[0]))
        Reject("x[", i, "] must have shape [", weights.shape[0], "], got ", inputs[i].shape);
    }
    for (const TensorMeta& like : {weights, inputs[first + 1]})
      outputs.emplace_back(DenseLike(like)).dtype = dtype;
  }
  return outputs;
}

}  // namespace phi::inline v1
