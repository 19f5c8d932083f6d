#include "phi/infermeta/conv.h"

#include <cstdlib>

#include "phi/core/arithmetic.h"
#include "phi/core/text.h"
#include "phi/infermeta/elementwise.h"

namespace phi::inline v1 {
namespace {

// Keeps every product of a size and an attribute that a kernel forms within 64 bits.
constexpr std::int64_t kLargestStep = (std::int64_t{1} << 31) - 1;

enum class PaddingRule { kExplicit, kSame, kValid };

bool Known(std::int64_t a, std::int64_t b) { return a != kUnknownDim && b != kUnknownDim; }

bool ParseChannelsLast(const std::string& format, int spatial_rank) {
  constexpr std::array<std::array<std::string_view, 2>, kConvAxes> kFormats = {
      {{"NCL", "NLC"}, {"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}}};
  const auto& own = kFormats[spatial_rank - 1];
  for (const int last : {0, 1}) {
    if (EqualsIgnoringCase(format, own[last]) || EqualsIgnoringCase(format, kFormats[1][last]))
      return last == 1;
  }
  if (EqualsIgnoringCase(format, "AnyLayout")) return false;  // Paddle's older default.
  Reject("data_format must be ", Join(own, " or "), ", got '", format, "'");
}

PaddingRule ParsePaddingRule(const std::string& name) {
  if (EqualsIgnoringCase(name, "EXPLICIT")) return PaddingRule::kExplicit;
  if (EqualsIgnoringCase(name, "SAME")) return PaddingRule::kSame;
  if (EqualsIgnoringCase(name, "VALID")) return PaddingRule::kValid;
  Reject("padding_algorithm must be EXPLICIT, SAME or VALID, got '", name, "'");
}

// The list attribute `name`, with one value repeated for all `count` places.
Dims Expanded(const AttributeMap& attributes, const char* name, int count, std::int64_t least,
              std::int64_t most = kLargestStep) {
  const Dims& given = attributes.at(name).list();
  if (given.size() != 1 && given.size() != count)
    Reject(name, " must hold 1 or ", count, " values, got ", given);
  for (const std::int64_t value : given) {
    if (value < least) Reject(name, " must be at least ", least, ", got ", given);
    if (value > most) Reject(name, " must be at most ", most, ", got ", given);
  }
  return given.size() == 1 ? Dims::Filled(count, given[0]) : given;
}

// One spatial axis as the op's attributes give it.
struct AxisRequest {
  int index = 0;
  std::int64_t size = 0;
  std::int64_t taps = 0;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
  std::int64_t output_padding = 0;
  std::optional<std::int64_t> output_size = {};

  std::int64_t Window() const { return CheckedAdd(CheckedMultiply(taps - 1, dilation), 1); }
};

void ApplyPaddingRule(PaddingRule rule, AxisRequest& axis) {
  if (rule == PaddingRule::kExplicit) return;
  axis.before = axis.after = 0;
  if (rule == PaddingRule::kValid) return;
  if (axis.dilation > 1) {
    Reject("SAME padding with dilation ", axis.dilation,
           " differs between frameworks; give explicit paddings");
  }
  if (!Known(axis.size, axis.taps)) return;
  const std::int64_t last_start = (CeilDiv(axis.size, axis.stride) - 1) * axis.stride;
  const std::int64_t total = std::max<std::int64_t>(last_start - axis.size + axis.taps, 0);
  axis.before = total / 2;
  axis.after = total - axis.before;
}

std::vector<AxisRequest> ParseAxes(ConvKind kind, const TensorMeta& input, int first_spatial_dim,
                                   const TensorMeta& filter, const AttributeMap& attributes) {
  const int count = kind.spatial_rank;
  const Dims strides = Expanded(attributes, "strides", count, 1);
  const Dims dilations = Expanded(attributes, "dilations", count, 1);
  const int given_paddings = attributes.at("paddings").list().size();
  if (given_paddings != 1 && given_paddings != count && given_paddings != 2 * count) {
    Reject("paddings must hold 1, ", count, " or ", 2 * count, " values, got ",
           attributes.at("paddings"));
  }
  const int sides = given_paddings == 2 * count ? 2 : 1;
  const Dims paddings = Expanded(attributes, "paddings", sides * count, 0);
  const PaddingRule rule = ParsePaddingRule(attributes.at("padding_algorithm").name());
  const auto has = [&](const char* name) {
    return kind.transposed && !attributes.at(name).list().empty();
  };

  std::vector<AxisRequest> axes;
  for (int i = 0; i < count; ++i) {
    AxisRequest axis{i,
                     input.shape[first_spatial_dim + i],
                     filter.shape[2 + i],
                     strides[i],
                     dilations[i],
                     paddings[i * sides],
                     paddings[i * sides + sides - 1]};
    if (axis.taps == 0)
      Reject("the filter's spatial sizes must be at least 1, got shape ", filter.shape);
    if (has("output_padding"))
      axis.output_padding = Expanded(attributes, "output_padding", count, 0)[i];
    if (has("output_size"))
      axis.output_size = Expanded(attributes, "output_size", count, 0, INT64_MAX)[i];
    ApplyPaddingRule(rule, axis);
    axes.push_back(axis);
  }
  return axes;
}

std::int64_t ConvolvedSize(const AxisRequest& axis) {
  if (!Known(axis.size, axis.taps)) return kUnknownDim;
  const std::int64_t padded = CheckedAdd(axis.size, axis.before + axis.after);
  if (padded >= axis.Window()) return (padded - axis.Window()) / axis.stride + 1;
  if (axis.size == 0) return 0;
  Reject("on spatial axis ", axis.index, " the filter spans ", axis.Window(),
         " positions, but the padded input has only ", padded);
}

std::int64_t TransposedSize(const AxisRequest& axis) {
  if (const std::int64_t limit = std::max(axis.stride, axis.dilation);
      !axis.output_size && axis.output_padding >= limit) {
    Reject("on spatial axis ", axis.index, " output_padding must be below ", limit,
           ", the larger of stride and dilation, got ", axis.output_padding);
  }
  if (!Known(axis.size, axis.taps)) return axis.output_size.value_or(kUnknownDim);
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
  if (Known(channels, expected) && channels != expected) {
    Reject("the input has ", channels, " channels, but a filter of shape ", filter,
           " with groups = ", groups, " takes ", expected);
  }
  if (filter[0] != kUnknownDim && filter[0] % groups != 0) {
    Reject("the ", filter[0], " channels in dim 0 of the filter do not divide into ", groups,
           " groups");
  }
  return kind.transposed ? grouped : filter[0];
}

// Where sizes of 1 leave the order open, a channel stride of 1 or else the data format settles it.
bool ChannelsAreInnermost(const TensorMeta& input, int channel_dim) {
  const bool format_says = channel_dim != 1;
  if (input.strides.empty()) return format_says;
  for (int dim = input.rank() - 1; dim >= 1; --dim) {
    if (dim == channel_dim || input.shape[dim] <= 1 || input.strides[dim] == 0) continue;
    const std::int64_t channel = std::abs(input.strides[channel_dim]);
    const std::int64_t pixel = std::abs(input.strides[dim]);
    return channel == 0 || (input.shape[channel_dim] == 1 && channel > 1) ? format_says
                                                                          : channel <= pixel;
  }
  return format_says;
}

Dims ResultStrides(const Dims& shape, int channel_dim, bool channels_innermost) {
  Dims order = {0};
  if (!channels_innermost) order.push_back(channel_dim);
  for (int dim = 1; dim < shape.size(); ++dim) {
    if (dim != channel_dim) order.push_back(dim);
  }
  if (channels_innermost) order.push_back(channel_dim);
  return DenseStrides(shape, order);
}

}  // namespace

ConvGeometry InferConv(ConvKind kind, const TensorMeta& input, const TensorMeta& filter,
                       const AttributeMap& attributes) {
  const int rank = kind.spatial_rank + 2;
  if (input.rank() != rank) Reject("the input must have rank ", rank, ", got shape ", input.shape);
  if (filter.rank() != rank)
    Reject("the filter must have rank ", rank, ", got shape ", filter.shape);

  ConvGeometry geometry;
  geometry.channels_last_format =
      ParseChannelsLast(attributes.at("data_format").name(), kind.spatial_rank);
  const int channel_dim = geometry.channels_last_format ? rank - 1 : 1;
  const int first_spatial_dim = geometry.channels_last_format ? 1 : 2;

  ConvShape& shape = geometry.shape;
  shape.batch = input.shape[0];
  shape.groups = attributes.at("groups").integer();
  shape.in_channels = input.shape[channel_dim];
  shape.out_channels = ResultChannels(kind, shape.in_channels, filter.shape, shape.groups);
  Dims result = input.shape;
  result[channel_dim] = shape.out_channels;
  if (kind.transposed) std::swap(shape.in_channels, shape.out_channels);

  for (const AxisRequest& request : ParseAxes(kind, input, first_spatial_dim, filter, attributes)) {
    const std::int64_t size = kind.transposed ? TransposedSize(request) : ConvolvedSize(request);
    result[first_spatial_dim + request.index] = size;
    ConvAxis& axis = shape.axes[kConvAxes - kind.spatial_rank + request.index];
    axis = {
        request.size,  size, request.taps, request.stride, request.taps == 1 ? 1 : request.dilation,
        request.before};
    if (kind.transposed) std::swap(axis.input, axis.output);
  }
  geometry.result = {input.dtype, result,
                     ResultStrides(result, channel_dim, ChannelsAreInnermost(input, channel_dim))};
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
