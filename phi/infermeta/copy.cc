#include "phi/infermeta/copy.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/elementwise.h"
#include "phi/infermeta/image.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1 {
namespace {

// A packed tensor of `shape`, in the memory order of `model`.
TensorMeta InOrderOf(const TensorMeta& model, const Dims& shape) {
  TensorMeta like{model.dtype, shape, model.strides};
  // A dim of size 1 may have any stride, so the channels' place is settled as for a convolution.
  if (model.rank() > 2 && std::ranges::count(model.shape, 1) > 0)
    return Image(model, {}).Like(model.dtype, shape);
  if (std::ranges::count(model.shape, 1) > 0 || std::ranges::count(model.shape, 0) > 0)
    like.strides = {};
  return DenseLike(like);
}

PadMode ParsePadMode(const std::string& name) {
  constexpr std::array<std::string_view, 4> kNames = {"constant", "reflect", "replicate",
                                                      "circular"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) Reject("mode must be one of ", Join(kNames), ", got '", name, "'");
  return static_cast<PadMode>(found - kNames.begin());
}

std::int64_t PaddedSize(PadMode mode, int dim, std::int64_t size, std::int64_t before,
                        std::int64_t after) {
  const std::int64_t least = std::min(before, after);
  const std::int64_t most = std::max(before, after);
  if (least < 0 && mode != PadMode::kConstant)
    Reject("only a constant padding can be negative, got ", least);
  if (size == kUnknownDim) return size;
  if (most > 0 && mode != PadMode::kConstant) {
    const std::int64_t limit =
        mode == PadMode::kReplicate && size > 0 ? most : size - (mode == PadMode::kReflect ? 1 : 0);
    if (most > limit) {
      Reject("dim ", dim, " has size ", size, ", so in this mode its padding must be at most ",
             std::max<std::int64_t>(limit, 0), ", got ", most);
    }
  }
  if (CheckedAdd(size + std::min<std::int64_t>(before, 0), std::min<std::int64_t>(after, 0)) < 0)
    Reject("paddings of ", before, " and ", after, " crop more than the ", size, " of dim ", dim);
  return CheckedAdd(CheckedAdd(size, before), after);
}

const TensorMeta& FirstShaped(List<TensorMeta> parts) {
  const auto first = std::ranges::find_if_not(parts, IsPlaceholder);
  return first == parts.end() ? parts.front() : *first;
}

std::vector<std::int64_t> EqualSections(std::int64_t size, std::int64_t count) {
  if (count < 1 || count > kMaxOperands)
    Reject("num must be from 1 to ", kMaxOperands, ", got ", count);
  if (size != kUnknownDim && size % count != 0)
    Reject("a size of ", size, " does not split into ", count, " equal parts");
  return std::vector(count, size == kUnknownDim ? size : size / count);
}

std::vector<std::int64_t> GivenSections(std::int64_t size, const AttributeValue& given) {
  std::vector sections(given.integers().begin(), given.integers().end());
  if (sections.empty() || std::ranges::min(sections) < -1 || std::ranges::count(sections, -1) > 1)
    Reject("sections must hold sizes, of which one may be -1, got ", given);
  if (size == kUnknownDim) return sections;
  std::int64_t total = 0;
  for (const std::int64_t section : sections)
    total = CheckedAdd(total, std::max<std::int64_t>(section, 0));
  const auto open = std::ranges::find(sections, -1);
  if (open == sections.end() ? total != size : total > size)
    Reject("sections must add up to the axis's size, ", size, ", got ", given);
  if (open != sections.end()) *open = size - total;
  return sections;
}

}  // namespace

Padding::Padding(const TensorMeta& x, const AttributeMap& attributes)
    : before(Dims::Filled(x.rank(), 0)), after(before) {
  const std::span<const std::int64_t> sides = attributes.at("paddings").integers();
  const bool pads_image = attributes.contains("mode");
  const int count = pads_image ? x.rank() - 2 : x.rank();
  if (pads_image && (count < 1 || count > 3))
    Reject("the input must have rank 3, 4 or 5, got shape ", x.shape);
  if (sides.size() != 1 && std::ssize(sides) != 2 * count)
    Reject("paddings must hold 1 or ", 2 * count, " values, got ", attributes.at("paddings"));
  if (pads_image) mode = ParsePadMode(attributes.at("mode").name());
  Dims shape = x.shape;
  for (int i = 0; i < count; ++i) {
    // pad3d lists the last axis first.
    const int dim = pads_image ? Image(x, attributes).first_spatial_dim() + count - 1 - i : i;
    before[dim] = sides[2 * i % sides.size()];
    after[dim] = sides[(2 * i + 1) % sides.size()];
    shape[dim] = PaddedSize(mode, dim, shape[dim], before[dim], after[dim]);
  }
  result = pads_image ? Image(x, attributes).Like(x.dtype, shape) : InOrderOf(x, shape);
}

int ConcatDim(List<TensorMeta> parts, const AttributeMap& attributes) {
  const TensorMeta& first = FirstShaped(parts);
  if (first.rank() == 0) Reject("a 0-D tensor has no axis to join along");
  return AxisOf(first, attributes);
}

TensorMeta InferConcat(List<TensorMeta> parts, const AttributeMap& attributes) {
  const int axis = ConcatDim(parts, attributes);
  const TensorMeta* widest = &FirstShaped(parts);
  Dims shape = widest->shape;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const TensorMeta& part = parts[i];
    if (IsPlaceholder(part)) continue;
    shape[axis] = kUnknownDim;
    if (!std::ranges::equal(part.shape, shape, MayBeEqual)) {
      Reject("tensor ", i, " has shape ", part.shape, ", which differs from ", widest->shape,
             " in more than dim ", axis);
    }
    for (int dim = 0; dim < shape.size(); ++dim) shape[dim] = std::max(shape[dim], part.shape[dim]);
    total = AreKnown(total, shape[axis]) ? CheckedAdd(total, shape[axis]) : kUnknownDim;
    if (part.shape[axis] > widest->shape[axis]) widest = &part;
  }
  shape[axis] = total;
  return InOrderOf(*widest, shape);
}

std::vector<TensorMeta> InferSplit(List<TensorMeta> inputs, const AttributeMap& attributes) {
  const TensorMeta& x = inputs[0];
  if (x.rank() == 0) Reject("a 0-D tensor has no axis to split");
  const int axis = AxisOf(x, attributes);
  std::vector<TensorMeta> parts;
  for (const std::int64_t size : attributes.contains("num")
                                     ? EqualSections(x.shape[axis], attributes.at("num").integer())
                                     : GivenSections(x.shape[axis], attributes.at("sections"))) {
    Dims shape = x.shape;
    shape[axis] = size;
    parts.push_back(InOrderOf(x, shape));
  }
  return parts;
}

std::int64_t ShuffleFactor(const AttributeMap& attributes) {
  const char* name = attributes.contains("upscale_factor") ? "upscale_factor" : "downscale_factor";
  const std::int64_t factor = attributes.at(name).integer();
  if (factor < 1 || factor > kLargestStep)
    Reject(name, " must be from 1 to ", kLargestStep, ", got ", factor);
  return factor;
}

TensorMeta InferShuffle(const TensorMeta& x, const AttributeMap& attributes, bool to_pixels) {
  const Image image(x, attributes, 2);
  const std::int64_t factor = ShuffleFactor(attributes);
  Dims shape = x.shape;
  for (int dim = 1; dim < shape.size(); ++dim) {
    if (shape[dim] == kUnknownDim) continue;
    const bool is_channel = dim == image.channel_dim;
    const std::int64_t block = is_channel ? factor * factor : factor;
    if (is_channel == to_pixels && shape[dim] % block != 0)
      Reject("dim ", dim, " of shape ", x.shape, " must be a multiple of ", block);
    shape[dim] = is_channel == to_pixels ? shape[dim] / block : CheckedMultiply(shape[dim], block);
  }
  return image.Like(x.dtype, shape);
}

}  // namespace phi::inline v1
