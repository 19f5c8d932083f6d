// concat, split, padding and pixel shuffles, as strided copies between views.
#include "phi/infermeta/copy.h"

#include "phi/infermeta/arguments.h"
#include "phi/infermeta/image.h"
#include "phi/kernels/common/composite/composite.h"
#include "phi/kernels/common/elementwise/host_scalars.h"
#include "phi/kernels/common/numeric/element_type.h"

namespace phi::inline v1 {
namespace {

void Join(Composer& composer) {
  const Problem& problem = composer.problem();
  const int dim = ConcatDim(problem.inputs, problem.attributes);
  std::int64_t first = 0;
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (IsPlaceholder(problem.inputs[i])) continue;
    const std::int64_t size = problem.inputs[i].shape[dim];
    composer.Copy(composer.Input(i), composer.Output(0).Slice(dim, first, size));
    first += size;
  }
}

// Cuts the last input into outputs with the shapes of `parts`.
void Cut(Composer& composer, List<TensorMeta> parts) {
  const View whole = composer.Input(static_cast<int>(composer.problem().inputs.size()) - 1);
  const int dim = AxisOf(whole.meta, composer.problem().attributes);
  std::int64_t first = 0;
  for (int i = 0; i < std::ssize(parts); ++i) {
    if (IsPlaceholder(parts[i])) continue;
    composer.Copy(whole.Slice(dim, first, parts[i].shape[dim]), composer.Output(i));
    first += parts[i].shape[dim];
  }
}

// Copies `from` into `to`, where it starts at `before`, and fills the rest with `value`.
void Place(Composer& composer, View from, View to, const Dims& before, Scalar value) {
  const View number = composer.Number(value);
  for (int dim = 0; dim < before.size(); ++dim) {
    const std::int64_t size = to.meta.shape[dim];
    const std::int64_t begin = std::clamp<std::int64_t>(before[dim], 0, size);
    const std::int64_t end = std::clamp(before[dim] + from.meta.shape[dim], begin, size);
    composer.Copy(number, to.Slice(dim, 0, begin));
    composer.Copy(number, to.Slice(dim, end, size - end));
    to = to.Slice(dim, begin, end - begin);
    from = from.Slice(dim, begin - before[dim], end - begin);
  }
  composer.Copy(from, to);
}

// Calls visit(source, region) for each box of `padded` that is one view of `x`, the centre first.
template <class Visit>
void ForEachRegion(const Padding& padding, const View& x, const View& padded, const Visit& visit,
                   int dim = 0) {
  if (dim == x.meta.rank()) return visit(x, padded);
  const std::int64_t size = x.meta.shape[dim];
  const std::int64_t before = padding.before[dim];
  const std::int64_t after = padding.after[dim];
  const auto recur = [&](std::int64_t place, std::int64_t count, std::int64_t first,
                         std::int64_t step) {
    if (count == 0) return;
    ForEachRegion(padding, x.Slice(dim, first, count, step), padded.Slice(dim, place, count), visit,
                  dim + 1);
  };
  recur(before, size, 0, 1);
  if (padding.mode == PadMode::kReflect) {
    recur(0, before, before, -1);
    recur(before + size, after, size - 2, -1);
  } else if (padding.mode == PadMode::kCircular) {
    recur(0, before, size - before, 1);
    recur(before + size, after, 0, 1);
  } else {
    recur(0, before, 0, 0);
    recur(before + size, after, size - 1, 0);
  }
}

void Pad(Composer& composer) {
  const Problem& problem = composer.problem();
  const Padding padding(problem.inputs[0], problem.attributes);
  if (padding.mode == PadMode::kConstant) {
    const Scalar value = problem.attributes.at("pad_value").number();
    RequireFits("pad_value", value, problem.dtype);
    return Place(composer, composer.Input(0), composer.Output(0), padding.before, value);
  }
  ForEachRegion(padding, composer.Input(0), composer.Output(0),
                [&](const View& source, const View& region) { composer.Copy(source, region); });
}

void PadGrad(Composer& composer) {
  const Problem& problem = composer.problem();
  Padding padding(problem.inputs[0], problem.attributes);
  if (padding.mode == PadMode::kConstant) {
    for (std::int64_t& before : padding.before) before = -before;
    return Place(composer, composer.Input(1), composer.Output(0), padding.before, 0);
  }
  bool is_centre = true;
  ForEachRegion(padding, composer.Output(0), composer.Input(1), [&](View sums, View terms) {
    if (std::exchange(is_centre, false)) return composer.Copy(terms, sums);
    Dims repeated;
    for (int dim = 0; dim < sums.meta.rank(); ++dim) {
      if (sums.meta.strides[dim] != 0 || sums.meta.shape[dim] == 1) continue;
      repeated.push_back(dim);
      sums = sums.Slice(dim, 0, 1);
    }
    if (!repeated.empty()) {
      const View total = composer.Temporary(problem.dtype, sums.meta.shape);
      composer.Add("sum", {terms}, {total}, {{"axis", repeated}, {"keepdim", true}});
      terms = total;
    }
    composer.Add("add", {sums, terms}, {sums});
  });
}

// Both sides are seen as [samples, channels, rows, columns, rows of a block, columns of a block].
void Shuffle(Composer& composer, bool to_pixels) {
  const AttributeMap& attributes = composer.problem().attributes;
  const View deep = to_pixels ? composer.Input(0) : composer.Output(0);
  const View wide = to_pixels ? composer.Output(0) : composer.Input(0);
  const Image image(deep.meta, attributes);
  const std::int64_t side = ShuffleFactor(attributes);
  const int c = image.channel_dim;
  const int h = image.first_spatial_dim();
  const Dims shape = {
      image.samples(), wide.meta.shape[c], image.sizes[0], image.sizes[1], side, side};
  const Dims& d = deep.meta.strides;
  const Dims& w = wide.meta.strides;
  const View channels =
      deep.As(shape, {d[0], d[c] * side * side, d[h], d[h + 1], d[c] * side, d[c]});
  const View pixels = wide.As(shape, {w[0], w[c], w[h] * side, w[h + 1] * side, w[h], w[h + 1]});
  composer.Copy(to_pixels ? channels : pixels, to_pixels ? pixels : channels);
}

}  // namespace

void RegisterCopyComposites(Registry& registry, Backend backend) {
  const auto add = [&](List<std::string_view> ops, Composition compose) {
    AddComposite(registry, backend, ops, kAllDTypes, compose);
  };
  add({"concat", "split_grad", "split_with_num_grad"}, Join);
  add({"concat_grad"}, [](Composer& composer) {
    const List<TensorMeta> inputs = composer.problem().inputs;
    Cut(composer, inputs.first(inputs.size() - 1));
  });
  add({"split", "split_with_num"}, [](Composer& composer) {
    Cut(composer, InferSplit(composer.problem().inputs, composer.problem().attributes));
  });
  add({"cast_each"}, [](Composer& composer) {
    for (int i = 0; i < std::ssize(composer.problem().inputs); ++i)
      composer.Copy(composer.Input(i), composer.Output(i));
  });
  add({"pad", "pad3d"}, Pad);
  AddComposite(registry, backend, {"pad_grad", "pad3d_grad"}, kFloatDTypes, PadGrad);
  add({"pixel_shuffle", "pixel_unshuffle_grad"},
      [](Composer& composer) { Shuffle(composer, /*to_pixels=*/true); });
  add({"pixel_unshuffle", "pixel_shuffle_grad"},
      [](Composer& composer) { Shuffle(composer, /*to_pixels=*/false); });
}

}  // namespace phi::inline v1
