// Views, and arithmetic on shapes. A shape becomes a constant, so the graph folds what is made of
// it.
#include <cmath>
#include <numeric>

#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

constexpr std::int64_t kMaxGatheredIndices = 256;

Values Identity(Conversion& c) { return c.inputs; }

Values Shape(Conversion& c) {
  const Dims shape = c.shape(c.input());
  const Value whole = c.Constant({shape.begin(), {DType::kInt64, {shape.size()}}});
  return {c.Slice(whole, 0, c.node.Integer("start"), c.node.Integer("end", INT64_MAX))};
}

Values ConstantOfShape(Conversion& c) {
  const Dims shape(c.IntegersAt(0));
  if (!c.node.has("value")) return {c.Filled(shape, DType::kFloat32, 0)};
  return {c.Expand(c.Reshape(c.Constant(c.node.Get<Tensor>("value")), {}), shape)};
}

Values Range(Conversion& c) {
  const double steps = std::ceil((c.RealsAt(1).at(0) - c.RealsAt(0).at(0)) / c.RealsAt(2).at(0));
  if (!(steps <= INT32_MAX)) throw InvalidArgumentError("a range has at most 2^31 - 1 elements");
  Integers indices(static_cast<std::size_t>(std::max(steps, 0.0)));
  std::iota(indices.begin(), indices.end(), 0);
  const DType dtype = c.dtype(c.input());
  const DType wide = KindOf(dtype) == DTypeKind::kFloat ? DType::kFloat64 : DType::kInt64;
  const Value counts =
      c.Cast(c.Constant({indices.data(), {DType::kInt64, {std::ssize(indices)}}}), wide);
  return {c.Cast(c.Apply("add", {c.Apply("multiply", {counts, c.Cast(c.input(2), wide)}),
                                 c.Cast(c.input(), wide)}),
                 dtype)};
}

Values Reshape(Conversion& c) {
  const Dims old = c.shape(c.input());
  Dims shape(c.IntegersAt(1));
  for (int dim = 0; dim < shape.size() && c.node.Integer("allowzero") == 0; ++dim) {
    if (shape[dim] == 0) shape[dim] = old[Conversion::DimOf(dim, old.size())];
  }
  if (auto* const open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = NumElements(old) / std::max<std::int64_t>(NumElements(shape), 1);
  }
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; }) ||
      NumElements(shape) != NumElements(old))
    throw InvalidArgumentError("shape " + ToString(old) + " cannot be reshaped to " +
                               ToString(Dims(c.IntegersAt(1))));
  return {c.Reshape(c.input(), shape)};
}

Values Flatten(Conversion& c) {
  const Dims shape = c.shape(c.input());
  const std::int64_t axis = c.node.Integer("axis", 1);
  const int dim = axis == shape.size() ? shape.size() : Conversion::DimOf(axis, shape.size());
  return {
      c.Reshape(c.input(), {Conversion::Product(shape, 0, dim), Conversion::Product(shape, dim)})};
}

bool Names(const Integers& axes, int dim, int rank) {
  return std::ranges::any_of(
      axes, [&](std::int64_t axis) { return Conversion::DimOf(axis, rank) == dim; });
}

Values Squeeze(Conversion& c) {
  const Dims old = c.shape(c.input());
  const Integers axes = c.ListOf("axes", 1);
  Dims shape;
  for (int dim = 0; dim < old.size(); ++dim) {
    if (axes.empty() ? old[dim] != 1 : !Names(axes, dim, old.size())) shape.push_back(old[dim]);
  }
  return {c.Reshape(c.input(), shape)};
}

Values Unsqueeze(Conversion& c) {
  const Dims old = c.shape(c.input());
  const Integers axes = c.ListOf("axes", 1);
  const int rank = old.size() + Dims(axes).size();
  Dims shape;
  for (int dim = 0, next = 0; dim < rank; ++dim)
    shape.push_back(Names(axes, dim, rank) ? 1 : old[Conversion::DimOf(next++, old.size())]);
  return {c.Reshape(c.input(), shape)};
}

Values Transpose(Conversion& c) {
  Integers reversed(c.shape(c.input()).size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return {c.Transpose(c.input(), Dims(c.node.Get("perm", reversed)))};
}

Values Expand(Conversion& c) { return {c.Expand(c.input(), Dims(c.IntegersAt(1)))}; }

Values Tile(Conversion& c) {
  Value x = c.input();
  const Integers repeats = c.IntegersAt(1);
  for (int dim = 0; dim < c.shape(x).size(); ++dim) {
    Dims shape = c.shape(x);
    const Value rows =
        c.Reshape(x, {Conversion::Product(shape, 0, dim), 1, Conversion::Product(shape, dim)});
    const Value copies = c.Expand(rows, {repeats.at(dim), 1});
    shape[dim] *= repeats[dim];
    x = c.Reshape(copies, shape);
  }
  return {x};
}

Values Slice(Conversion& c) {
  Value x = c.input();
  const Integers starts = c.ListOf("starts", 1);
  const Integers ends = c.ListOf("ends", 2);
  const Integers axes = c.ListOf("axes", 3);
  const Integers steps = c.IntegersAt(4);
  for (int i = 0; i < std::ssize(starts); ++i) {
    const int dim = Conversion::DimOf(axes.empty() ? i : axes.at(i), c.shape(x).size());
    // Unlike Python's, a start before the first element is the first, even going backwards.
    x = c.Slice(x, dim, std::max(starts[i], -c.shape(x)[dim]), ends.at(i),
                steps.empty() ? 1 : steps.at(i));
  }
  return {x};
}

Values Split(Conversion& c) {
  const Dims shape = c.shape(c.input());
  const int dim = Conversion::DimOf(c.node.Integer("axis"), shape.size());
  const std::int64_t count = std::ssize(c.node.outputs);
  const Integers sections = c.ListOf("split", 1);
  if (!sections.empty() && std::reduce(sections.begin(), sections.end()) != shape[dim])
    throw InvalidArgumentError("its sections do not add up to " + std::to_string(shape[dim]));
  Values parts;
  for (std::int64_t first = 0; std::ssize(parts) < count;) {
    const std::int64_t end =
        first + (sections.empty() ? (shape[dim] + count - 1) / count : sections.at(parts.size()));
    parts.push_back(c.Slice(c.input(), dim, std::exchange(first, end), end));
  }
  return parts;
}

Values Concat(Conversion& c) {
  return c.inputs.size() == 1 ? c.inputs
                              : c.Call("concat", c.inputs, {{"axis", c.node.Integer("axis")}});
}

Values Gather(Conversion& c) {
  const Dims data = c.shape(c.input());
  const int dim = Conversion::DimOf(c.node.Integer("axis"), data.size());
  Integers shape(data.begin(), data.end());
  const Dims indices = c.shape(c.input(1));
  shape.insert(shape.erase(shape.begin() + dim), indices.begin(), indices.end());
  Values parts;
  for (const std::int64_t index : c.IntegersAt(1)) {
    if (index < -data[dim] || index >= data[dim])
      throw InvalidArgumentError("there is no index " + std::to_string(index) + " among " +
                                 std::to_string(data[dim]));
    parts.push_back(c.Slice(c.input(), dim, index, index == -1 ? data[dim] : index + 1));
  }
  if (parts.empty()) parts.push_back(c.Slice(c.input(), dim, 0, 0));
  return {c.Reshape(parts.size() == 1 ? parts[0] : c.Apply("concat", parts, {{"axis", dim}}),
                    Dims(shape))};
}

std::string GatherRefusal(const Node& node) {
  const abi::Value* indices = node.inputs[1].constant;
  return indices != nullptr && ViewOf(indices).numel() <= kMaxGatheredIndices
             ? ""
             : "its indices are not " + std::to_string(kMaxGatheredIndices) + " or fewer constants";
}

// Between channels and square blocks of pixels. In the mode DCR, a block's place is the slower
// index.
Values MoveBlocks(bool to_space, Conversion& c) {
  const std::int64_t block = c.node.Integer("blocksize");
  const auto swapped = [&](Value x, std::int64_t slow) {
    const Dims shape = c.shape(x);
    const Value split = c.Reshape(
        x, {shape[0], slow, shape[1] / std::max<std::int64_t>(slow, 1), shape[2], shape[3]});
    return c.node.Text("mode", "DCR") == "DCR"
               ? c.Reshape(c.Transpose(split, {0, 2, 1, 3, 4}), shape)
               : x;
  };
  if (to_space)
    return c.Call("pixel_shuffle", {swapped(c.input(), block * block)},
                  {{"upscale_factor", block}});
  return {swapped(c.Apply("pixel_unshuffle", c.inputs, {{"downscale_factor", block}}),
                  c.shape(c.input())[1])};
}

}  // namespace

void AddShapeConverters(Converters& converters) {
  constexpr auto kAnything = Converter::Takes::kAnything;
  converters["Identity"] = {Identity, kAnything};
  converters["Shape"] = {Shape, kAnything};
  converters["ConstantOfShape"] = {ConstantOfShape, kAnything, 0};
  converters["Range"] = {Range, kAnything, 0};
  converters["Reshape"] = {Reshape, kAnything, 1};
  converters["Flatten"] = {Flatten, kAnything};
  converters["Squeeze"] = {Squeeze, kAnything, 1};
  converters["Unsqueeze"] = {Unsqueeze, kAnything, 1};
  converters["Transpose"] = {Transpose, kAnything};
  converters["Expand"] = {Expand, kAnything, 1};
  converters["Tile"] = {Tile, kAnything, 1};
  converters["Slice"] = {Slice, kAnything, 1};
  converters["Split"] = {Split, kAnything, 1};
  converters["Concat"] = {Concat, kAnything};
  converters["Gather"] = {Gather, kAnything, 1, GatherRefusal};
  converters["DepthToSpace"] = {std::bind_front(MoveBlocks, true), kAnything};
  converters["SpaceToDepth"] = {std::bind_front(MoveBlocks, false), kAnything};
}

}  // namespace phi::ort
