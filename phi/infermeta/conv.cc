#include "phi/infermeta/conv.h"

#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1 {
namespace {

struct AxisRequest : WindowRequest {
  std::int64_t output_padding = 0;
  std::optional<std::int64_t> output_size = {};
};

std::vector<AxisRequest> ParseAxes(ConvKind kind, const Dims& sizes, const TensorMeta& filter,
                                   const AttributeMap& attributes) {
  const Dims taps(std::span(filter.shape.begin() + 2, filter.shape.end()));
  if (std::ranges::count(taps, 0) > 0)
    Reject("the filter's spatial sizes must be at least 1, got shape ", filter.shape);
  const auto has = [&](const char* name) {
    return kind.transposed && !attributes.at(name).list().empty();
  };
  std::vector<AxisRequest> axes;
  for (const WindowRequest& window : ParseWindows(sizes, taps, attributes)) {
    AxisRequest& axis = axes.emplace_back(AxisRequest{window});
    if (has("output_padding"))
      axis.output_padding = Expanded(attributes, "output_padding", sizes.size(), 0)[axis.index];
    if (has("output_size"))
      axis.output_size =
          Expanded(attributes, "output_size", sizes.size(), 0, INT64_MAX)[axis.index];
  }
  return axes;
}

std::int64_t TransposedSize(const AxisRequest& axis) {
  if (const std::int64_t limit = std::max(axis.stride, axis.dilation);
      !axis.output_size && axis.output_padding >= limit) {
    Reject("on spatial axis ", axis.index, " output_padding must be below ", limit,
           ", the larger of stride and dilation, got ", axis.output_padding);
  }
  if (!AreKnown(axis.size, axis.taps)) return axis.output_size.value_or(kUnknownDim);
  const std::int64_t base = CheckedAdd(CheckedMultiply(axis.size - 1, axis.stride),
                                       axis.Window() - axis.before - axis.after);
  const std::int64_t last = CheckedAdd(base, axis.stride - 1);
  if (axis.output_size && (*axis.output_size < base || *axis.output_size > last)) {
    Reject("on spatial axis ", axis.index, " output_size must be from ", base, " to ", last,
           ", got ", *axis.output_size);
  }
  const std::int64_t size = axis.output_size.value_or(CheckedAdd(base, axis.output_padding));
  if (size < 1 && axis.size > 0) {
    Reject("on spatial axis ", axis.index, " paddings of ", axis.before, " and ", axis.after,
           " leave an output of size ", size);
  }
  return std::max<std::int64_t>(size, 0);
}

// Checks the channel counts, and returns the result's.
std::int64_t ResultChannels(ConvKind kind, std::int64_t channels, const Dims& filter,
                            std::int64_t groups) {
  if (groups < 1 || groups > kLargestStep)
    Reject("groups must be from 1 to ", kLargestStep, ", got ", groups);
  if (channels != kUnknownDim && channels % groups != 0)
    Reject("the input's ", channels, " channels do not divide into ", groups, " groups");
  const std::int64_t grouped =
      filter[1] == kUnknownDim ? kUnknownDim : CheckedMultiply(filter[1], groups);
  const std::int64_t expected = kind.transposed ? filter[0] : grouped;
  if (AreKnown(channels, expected) && channels != expected) {
    Reject("the input has ", channels, " channels, but a filter of shape ", filter,
           " with groups = ", groups, " takes ", expected);
  }
  if (filter[0] != kUnknownDim && filter[0] % groups != 0) {
    Reject("the ", filter[0], " channels in dim 0 of the filter do not divide into ", groups,
           " groups");
  }
  return kind.transposed ? grouped : filter[0];
}

}  // namespace

ConvGeometry InferConv(ConvKind kind, const TensorMeta& input, const TensorMeta& filter,
                       const AttributeMap& attributes) {
  const int rank = kind.spatial_rank + 2;
  const Image image(input, attributes, kind.spatial_rank);
  if (filter.rank() != rank)
    Reject("the filter must have rank ", rank, ", got shape ", filter.shape);

  ConvGeometry geometry;
  geometry.channels_last_format = image.channel_dim != 1;
  ConvShape& shape = geometry.shape;
  shape.batch = input.shape[0];
  shape.groups = attributes.at("groups").integer();
  shape.in_channels = image.channels();
  shape.out_channels = ResultChannels(kind, shape.in_channels, filter.shape, shape.groups);
  Dims result = input.shape;
  result[image.channel_dim] = shape.out_channels;
  if (kind.transposed) std::swap(shape.in_channels, shape.out_channels);

  for (const AxisRequest& request : ParseAxes(kind, image.sizes, filter, attributes)) {
    const std::int64_t size =
        kind.transposed ? TransposedSize(request) : request.Positions("filter");
    result[image.first_spatial_dim() + request.index] = size;
    ConvAxis& axis = shape.axes[kConvAxes - kind.spatial_rank + request.index];
    axis = {
        request.size,  size, request.taps, request.stride, request.taps == 1 ? 1 : request.dilation,
        request.before};
    if (kind.transposed) std::swap(axis.input, axis.output);
  }
  geometry.result = image.Like(input.dtype, result);
  return geometry;
}

void CheckEpilogue(const ConvGeometry& geometry, const TensorMeta& bias, const TensorMeta& residual,
                   const AttributeMap& attributes) {
  const Dims& shape = geometry.result.shape;
  RequireShape("bias", bias, {shape[geometry.channels_last_format ? shape.size() - 1 : 1]});
  RequireShape("residual_data", residual, shape);
  ParseActivation(attributes.at("activation").name());
  if (const Dims& split = attributes.at("split_channels").list(); !split.empty()) {
    Reject("split_channels must be empty, got ", split, "; take views of the output instead");
  }
}

}  // namespace phi::inline v1
