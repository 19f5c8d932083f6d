#include "phi/infermeta/image.h"

#include <cstdlib>
#include <numeric>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// Paddle's ops take the names of 2-D formats for any rank, and the name of another rank is a slip.
bool NamesChannelsLast(const std::string& format, int spatial_rank) {
  constexpr std::array<std::array<std::string_view, 2>, 4> kFormats = {
      {{"NC", "NC"}, {"NCL", "NLC"}, {"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}}};
  const auto& own = kFormats[std::min(spatial_rank, 3)];
  for (const int last : {0, 1}) {
    if (EqualsIgnoringCase(format, own[last]) || EqualsIgnoringCase(format, kFormats[2][last]) ||
        (spatial_rank == 1 && EqualsIgnoringCase(format, last == 1 ? "NWC" : "NCW")))
      return last == 1;
  }
  if (EqualsIgnoringCase(format, "AnyLayout")) return false;  // Paddle's older default.
  Reject("data_format must be ", Join(spatial_rank == 0 ? kFormats[2] : own, " or "), ", got '",
         format, "'");
}

// Where sizes of 1 leave the order open, a channel stride of 1 or else the data format settles it.
bool ChannelsAreInnermost(const TensorMeta& x, int channel_dim) {
  const bool format_says = channel_dim != 1;
  if (x.strides.empty()) return format_says;
  for (int dim = x.rank() - 1; dim >= 1; --dim) {
    if (dim == channel_dim || x.shape[dim] <= 1 || x.strides[dim] == 0) continue;
    const std::int64_t channel = std::abs(x.strides[channel_dim]);
    const std::int64_t pixel = std::abs(x.strides[dim]);
    return channel == 0 || (x.shape[channel_dim] == 1 && channel > 1) ? format_says
                                                                      : channel <= pixel;
  }
  return format_says;
}

}  // namespace

Image::Image(const TensorMeta& x, const AttributeMap& attributes, int spatial_rank)
    : shape(x.shape) {
  if (spatial_rank != kAnyRank && x.rank() != spatial_rank + 2)
    Reject("the input must have rank ", spatial_rank + 2, ", got shape ", shape);
  if (x.rank() < 2) Reject("the input must have a batch and channels, got shape ", shape);
  const auto format = attributes.find("data_format");
  const bool last =
      format != attributes.end() && NamesChannelsLast(format->second.name(), x.rank() - 2);
  channel_dim = last ? x.rank() - 1 : 1;
  sizes = Dims(std::span(shape.begin() + first_spatial_dim(), x.rank() - 2));
  channels_innermost = ChannelsAreInnermost(x, channel_dim);
}

TensorMeta Image::Like(DType dtype, const Dims& new_shape) const {
  Dims order = {0};
  if (!channels_innermost) order.push_back(channel_dim);
  for (int dim = 1; dim < shape.size(); ++dim) {
    if (dim != channel_dim) order.push_back(dim);
  }
  if (channels_innermost) order.push_back(channel_dim);
  return {dtype, new_shape, DenseStrides(new_shape, order)};
}

Dims Image::spatial_dims() const {
  Dims dims = sizes;
  std::iota(dims.begin(), dims.end(), first_spatial_dim());
  return dims;
}

Dims Image::ShapeWith(const Dims& new_sizes) const {
  Dims result = shape;
  std::ranges::copy(new_sizes, result.begin() + first_spatial_dim());
  return result;
}

std::int64_t SlicePitch(const TensorMeta& x, const AttributeMap& attributes) {
  const Image image(x, attributes);
  if (image.channels() <= 1 || x.strides[image.channel_dim] != 1 || NumElements(x.shape) == 0)
    return 0;
  std::int64_t pitch = 0;
  std::int64_t pixels = 1;
  for (int dim = x.rank() - 1; dim >= 0; --dim) {
    if (dim == image.channel_dim || x.shape[dim] == 1) continue;
    if (pixels == 1) pitch = x.strides[dim];
    if (x.strides[dim] % pixels != 0 || x.strides[dim] / pixels != pitch) return 0;
    pixels *= x.shape[dim];
  }
  return pitch > image.channels() ? pitch : 0;
}

TensorMeta PackedAs(OperandLayout layout, TensorMeta meta, const TensorMeta& first,
                    const AttributeMap& attributes) {
  if (layout == OperandLayout::kAny || layout == OperandLayout::kDense) return DenseLike(meta);
  const bool is_image =
      layout != OperandLayout::kRowMajor && first.rank() > 2 && meta.rank() == first.rank();
  meta.strides = is_image ? Image(first, attributes).Like(meta.dtype, meta.shape).strides
                          : RowMajorStrides(meta.shape);
  return meta;
}

}  // namespace phi::inline v1
