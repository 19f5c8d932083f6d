#include "phi/kernels/common/norm/channel_norm.h"

#include <bit>

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {
namespace {

// Looks up each member of `places`, a struct of ints, for the same struct of pointers.
template <class Pointers, class Places, class Pointer>
Pointers Bind(const Places& places, std::span<Pointer const> operands) {
  constexpr std::size_t kCount = sizeof(Places) / sizeof(int);
  std::array<Pointer, kCount> pointers;
  std::ranges::transform(std::bit_cast<std::array<int, kCount>>(places), pointers.begin(),
                         [&](int place) { return place < 0 ? nullptr : operands[place]; });
  return std::bit_cast<Pointers>(pointers);
}

// Leaves the places of the operands that the call has.
template <class Places>
Places OfPresent(const Places& places, const std::vector<TensorMeta>& operands) {
  auto each = std::bit_cast<std::array<int, sizeof(Places) / sizeof(int)>>(places);
  std::ranges::replace_if(
      each, [&](int place) { return place >= 0 && operands[place].is_absent(); }, -1);
  return std::bit_cast<Places>(each);
}

ChannelNormOutputs<int> PlacesOfOutputs(const OpDef& op) {
  const auto place = [&](std::string_view name, std::string_view other = {}) {
    return std::max(PlaceOf(op.outputs, name), PlaceOf(op.outputs, other));
  };
  return {.result = 0,
          .residual_out = place("residual_out"),
          .z_grad = place("z_grad"),
          .mean_out = place("mean_out"),
          .variance_out = place("variance_out"),
          .saved_mean = place("saved_mean", "mean"),
          .saved_variance = place("saved_variance", "variance"),
          .scale_grad = place("scale_grad"),
          .bias_grad = place("bias_grad")};
}

}  // namespace

ChannelNorm::ChannelNorm(const Problem& problem) {
  const AttributeMap& attributes = problem.attributes;
  const auto real = [&](const char* name) {
    return attributes.contains(name) ? attributes.at(name).number().real() : 0;
  };
  const NormKind kind = attributes.contains("momentum") ? NormKind::kBatch
                        : attributes.contains("groups") ? NormKind::kGroup
                                                        : NormKind::kInstance;
  const Image image(problem.inputs[0], attributes);
  dtype = problem.dtype;
  parameters = NormParameters(problem);
  samples = image.samples();
  channels = image.channels();
  pixels = NumElements(image.sizes);
  group = kind == NormKind::kGroup ? channels / attributes.at("groups").integer() : 1;
  interleaved = channels > 1 && (image.channels_innermost || pixels == 1);
  x_pitch = std::max(channels, SlicePitch(problem.inputs[0], attributes));
  spans_batch = kind == NormKind::kBatch;
  if (spans_batch && (interleaved || channels == 1)) pixels *= std::exchange(samples, 1);
  measures = !UsesRunningStatistics(attributes);
  saves_inverse = kind != NormKind::kGroup;
  unbiased = IsSet(attributes, "unbiased_variance");
  is_gradient = !problem.op->forward_op.empty();
  activation = NormActivation(attributes);
  leaky_slope = real("fuse_alpha");
  epsilon = real("epsilon");
  momentum = real("momentum");
  const ChannelNormInputs<int> places = PlacesOfInputs(kind, *problem.op);
  input_places = OfPresent(places, problem.inputs);
  output_places = OfPresent(PlacesOfOutputs(*problem.op), problem.outputs);
  slope_from_output = places.z != input_places.z;
}

ChannelNorm ChannelNorm::Bound(const KernelArgs& args) const {
  ChannelNorm bound = *this;
  bound.in = Bind<decltype(in)>(input_places, args.inputs);
  bound.out = Bind<decltype(out)>(output_places, args.outputs);
  return bound;
}

}  // namespace phi::inline v1
