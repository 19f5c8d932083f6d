#include "phi/infermeta/resample.h"

#include <cmath>

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/window.h"

namespace phi::inline v1 {
namespace {

enum class Coordinates {
  kAlignCorners,
  kAsymmetric,
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel
};

// The attribute `name`, as its place among `choices`. The choice "auto" is `usual`.
template <class Enum>
Enum Chosen(const AttributeMap& attributes, const char* name, List<std::string_view> choices,
            Enum usual) {
  const std::string& given = attributes.at(name).name();
  const auto found = std::ranges::find(choices, given);
  if (found != choices.end()) return static_cast<Enum>(found - choices.begin());
  if (given != "auto") Reject(name, " must be ", Join(choices), " or auto, got '", given, "'");
  return usual;
}

Interpolation MethodOf(const AttributeMap& attributes) {
  const std::string& name = attributes.at("interp_method").name();
  if (name == "nearest") return Interpolation::kNearest;
  return name == "bicubic" ? Interpolation::kCubic : Interpolation::kLinear;
}

Coordinates CoordinatesOf(const AttributeMap& attributes, Interpolation method) {
  const std::int64_t align_mode = attributes.at("align_mode").integer();
  if (align_mode != 0 && align_mode != 1) Reject("align_mode must be 0 or 1, got ", align_mode);
  const bool centres =
      method == Interpolation::kCubic || (method == Interpolation::kLinear && align_mode == 0);
  return Chosen(
      attributes, "coordinate_mode",
      {"align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"},
      IsSet(attributes, "align_corners")
          ? Coordinates::kAlignCorners
          : (centres ? Coordinates::kHalfPixel : Coordinates::kAsymmetric));
}

// `scale` is 0 if none was given.
std::int64_t ResampledSize(std::int64_t input, double scale, const AttributeMap& attributes,
                           const char* name) {
  const std::int64_t given = attributes.at(name).integer();
  if (scale == 0 && given <= 0) Reject("give scale, or an ", name, " of at least 1, got ", given);
  if (scale != 0 && input == kUnknownDim) return given > 0 ? given : kUnknownDim;
  const double size =
      scale == 0 ? static_cast<double>(given) : std::floor(static_cast<double>(input) * scale);
  if (size > kLargestStep || input > kLargestStep)
    Reject("a spatial size must be at most ", kLargestStep, ", in the input and in the output");
  const auto output = static_cast<std::int64_t>(size);
  if (given > 0 && given != output)
    Reject(name, " is ", given, ", but scale gives ", output, "; give one of the two");
  if ((output == 0) != (input == 0))
    Reject("a size of ", input, " cannot be resampled to ", output);
  return output;
}

void Place(ResampleAxis& axis, Coordinates coordinates, double scale) {
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  // So many outputs lie on so many inputs.
  const double outputs = scale == 0 ? output : scale;
  const double inputs = scale == 0 ? input : 1;
  const auto set = [&](double step, double start, double divisor) {
    axis.step = step;
    axis.start = start;
    axis.divisor = divisor;
  };
  if (axis.output == 1 &&
      (coordinates == Coordinates::kAlignCorners || coordinates == Coordinates::kPytorchHalfPixel))
    return set(0, 0, 1);
  if (coordinates == Coordinates::kAlignCorners) return set(input - 1, 0, output - 1);
  if (coordinates == Coordinates::kAsymmetric) return set(inputs, 0, outputs);
  const double shift =
      coordinates == Coordinates::kHalfPixelSymmetric && scale != 0 ? input * scale - output : 0;
  set(2 * inputs, inputs - outputs + shift, 2 * outputs);
}

}  // namespace

ResampleGeometry::ResampleGeometry(const TensorMeta& x, const AttributeMap& attributes,
                                   int spatial_rank)
    : image(x, attributes, spatial_rank) {
  const int count = image.sizes.size();
  if (count < 1 || count > 3) Reject("the input must have rank 3, 4 or 5, got shape ", x.shape);
  const std::span<const double> scales = attributes.at("scale").reals();
  if ((scales.size() > 1 && std::ssize(scales) != count) ||
      !std::ranges::all_of(scales, [](double scale) { return scale > 0 && std::isfinite(scale); }))
    Reject("scale must hold 1 or ", count, " numbers above 0, got ", attributes.at("scale"));

  ResampleAxis axis{.method = MethodOf(attributes)};
  const Coordinates coordinates = CoordinatesOf(attributes, axis.method);
  if (axis.method == Interpolation::kNearest) {
    axis.rule = Chosen(
        attributes, "nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"},
        coordinates == Coordinates::kAsymmetric ? NearestRule::kFloor : NearestRule::kTiesUp);
  }
  if (axis.method == Interpolation::kCubic)
    axis.cubic_slope = attributes.at("cubic_coeff_a").number().real();
  Dims sizes;
  for (int i = 0; i < count; ++i) {
    const double scale = scales.empty() ? 0 : scales[i % scales.size()];
    axis.input = image.sizes[i];
    axis.output = ResampledSize(axis.input, scale, attributes,
                                std::array{"out_d", "out_h", "out_w"}[3 - count + i]);
    Place(axis, coordinates, scale);
    axes.push_back(axis);
    sizes.push_back(axis.output);
  }
  result = image.Like(x.dtype, image.ShapeWith(sizes));
}

}  // namespace phi::inline v1
