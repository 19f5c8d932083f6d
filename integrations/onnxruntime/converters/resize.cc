// Resize and Pad. ONNX's take any axis, and ours an image's spatial dims, so other axes go one by
// one.
#include <cmath>
#include <numeric>

#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

// The dims that `axes` names, or all.
std::vector<int> DimsOf(const Integers& axes, int rank) {
  std::vector<int> dims(axes.empty() ? rank : axes.size());
  std::iota(dims.begin(), dims.end(), 0);
  std::ranges::transform(axes, dims.begin(),
                         [&](std::int64_t axis) { return Conversion::DimOf(axis, rank); });
  return dims;
}

void RequireCount(const char* what, std::size_t given, std::size_t count) {
  if (given != count) {
    throw InvalidArgumentError(std::string(what) + " must hold " + std::to_string(count) +
                               " values, got " + std::to_string(given));
  }
}

// One of the two lists is empty, and the other has an entry for each spatial dim.
Value Resample(Conversion& c, Value image, const std::vector<double>& scales,
               const Integers& sizes) {
  const int axes = c.shape(image).size() - 2;
  const std::string mode = c.node.Text("mode", "nearest");
  std::vector<Attribute> attributes = {
      {"scale", scales},
      {"coordinate_mode", c.node.Text("coordinate_transformation_mode", "asymmetric")}};
  for (int axis = 0; axis < std::ssize(sizes); ++axis)
    attributes.push_back({std::array{"out_d", "out_h", "out_w"}[3 - axes + axis], sizes[axis]});
  if (mode == "linear")
    return c.Apply(std::array{"linear_interp", "bilinear_interp", "trilinear_interp"}[axes - 1],
                   {image}, attributes);
  attributes.push_back(mode == "cubic"
                           ? Attribute{"cubic_coeff_a", c.node.Get("cubic_coeff_a", -0.75F)}
                           : Attribute{"nearest_mode", c.node.Text("nearest_mode")});
  return c.Apply(mode == "cubic" ? "bicubic_interp" : "nearest_interp", {image}, attributes);
}

// The runtime multiplies in float32, which can round up to a whole size.
double ScaleAsRounded(double scale, std::int64_t size) {
  const double rounded = std::floor(static_cast<float>(scale) * static_cast<float>(size));
  return scale * static_cast<double>(size) < rounded
             ? std::nextafter(rounded / static_cast<double>(size), INFINITY)
             : scale;
}

Values Resize(Conversion& c) {
  Value x = c.input();
  const Dims shape = c.shape(x);
  const std::vector<int> dims = DimsOf(c.node.Get<Integers>("axes"), shape.size());
  const std::vector<double> given_scales = c.RealsAt(2);
  const Integers given_sizes = c.IntegersAt(3);
  const bool has_scales = !given_scales.empty();
  RequireCount("scales or sizes", given_scales.size() + given_sizes.size(), dims.size());
  std::vector<double> scales(shape.size(), 1);
  Integers sizes(shape.begin(), shape.end());
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (has_scales) scales[dims[i]] = ScaleAsRounded(given_scales[i], shape[dims[i]]);
    if (!has_scales) sizes[dims[i]] = given_sizes[i];
  }
  const auto stays = [&](int dim) { return scales[dim] == 1 && sizes[dim] == shape[dim]; };
  const bool is_image =
      c.node.Text("mode") == "cubic" ? shape.size() == 4 : shape.size() >= 3 && shape.size() <= 5;
  if (is_image && stays(0) && stays(1)) {
    return {has_scales ? Resample(c, x, {scales.begin() + 2, scales.end()}, {})
                       : Resample(c, x, {}, {sizes.begin() + 2, sizes.end()})};
  }
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (stays(dim)) continue;
    x = c.AlongHeight(x, dim, [&](Value image) {
      return has_scales ? Resample(c, image, {scales[dim], 1}, {})
                        : Resample(c, image, {}, {sizes[dim], c.shape(image)[3]});
    });
  }
  return {x};
}

bool HasScalesInStepsOf(const Node& node, float step) {
  if (!node.has_input(2) || node.inputs[2].constant == nullptr) return false;
  const Tensor scales = ViewOf(node.inputs[2].constant);
  return std::ranges::all_of(std::span(scales.data<const float>(), scales.numel()),
                             [&](float scale) { return std::fmod(scale, step) == 0; });
}

std::string ResizeRefusal(const Node& node) {
  if (node.version < 11) return "it is older than operator set 11";
  if (node.Integer("antialias") != 0) return "it antialiases";
  if (node.Integer("exclude_outside") != 0) return "it excludes the outside";
  if (node.Text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return "it keeps the aspect ratio";
  const std::string mode = node.Text("coordinate_transformation_mode");
  if (mode.starts_with("tf_")) return "its coordinates are " + mode;
  if (node.has_input(3)) return "";
  // ONNX and the runtime disagree on where the last corner lies unless the scaled size is whole.
  if (mode == "align_corners" && !HasScalesInStepsOf(node, 1))
    return "it aligns corners by scales that may not be whole";
  // With a scale such as 0.7, the runtime's float32 rounding decides between two pixels.
  if (node.Text("mode", "nearest") == "nearest" && !HasScalesInStepsOf(node, 1.0F / 64))
    return "it takes the nearest pixel by scales that may not be exact";
  return "";
}

Values Pad(Conversion& c) {
  Value x = c.input();
  const int rank = c.shape(x).size();
  const std::vector<int> dims = DimsOf(c.IntegersAt(3), rank);
  const Integers pads = c.ListOf("pads", 1);
  RequireCount("pads", pads.size(), 2 * dims.size());
  Integers sides(2 * rank);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    sides[2 * dims[i]] = pads[i];
    sides[2 * dims[i] + 1] = pads[i + dims.size()];
  }
  if (std::ranges::count(sides, 0) == std::ssize(sides)) return {x};
  const std::string mode = c.node.Text("mode", "constant");
  if (mode == "constant") {
    const std::vector<double> given = c.RealsAt(2);
    const double value = given.empty() ? c.node.Get("value", 0.0F) : given[0];
    // A crop may reach into the other side's border, and then nothing of x is left.
    Dims shape = c.shape(x);
    bool is_cropped_away = false;
    for (int dim = 0; dim < rank; ++dim) {
      is_cropped_away |= std::min(sides[2 * dim], sides[2 * dim + 1]) < -shape[dim];
      shape[dim] += sides[2 * dim] + sides[2 * dim + 1];
    }
    if (is_cropped_away) return {c.Filled(shape, c.dtype(x), value)};
    return c.Call("pad", {x}, {{"paddings", sides}, {"pad_value", value}});
  }
  Integers last_first;
  for (int dim = rank - 1; dim >= 0; --dim) {
    std::int64_t& before = sides[2 * dim];
    std::int64_t& after = sides[2 * dim + 1];
    if (before < 0) x = c.Slice(x, dim, -std::exchange(before, 0), INT64_MAX);
    if (after < 0) x = c.Slice(x, dim, 0, std::exchange(after, 0));
    if (dim >= 2) last_first.insert(last_first.end(), {before, after});
  }
  const auto pad = [&](Value image, const Integers& paddings) {
    return c.Apply("pad3d", {image},
                   {{"paddings", paddings},
                    {"mode", mode == "edge"   ? "replicate"
                             : mode == "wrap" ? "circular"
                                              : mode}});
  };
  if (rank >= 3 && rank <= 5 && std::count(sides.begin(), sides.begin() + 4, 0) == 4)
    return {pad(x, last_first)};
  for (int dim = 0; dim < rank; ++dim) {
    if (sides[2 * dim] + sides[2 * dim + 1] > 0)
      x = c.AlongHeight(x, dim, [&](Value image) {
        return pad(image, {0, 0, sides[2 * dim], sides[2 * dim + 1]});
      });
  }
  return {x};
}

}  // namespace

void AddResizeConverters(Converters& converters) {
  converters["Resize"] = {
      .convert = Resize, .host_inputs = 2, .refusal = ResizeRefusal, .is_heavy = true};
  converters["Pad"] = {Pad, Converter::Takes::kAnything, 1};
}

}  // namespace phi::ort
