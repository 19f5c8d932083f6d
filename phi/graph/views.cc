#include "phi/graph/views.h"

#include "phi/core/arithmetic.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/broadcast.h"

namespace phi::inline v1::graph {
namespace {

Dims ReshapedTo(const Dims& given, const Dims& input) {
  if (std::ranges::count(given, -1) > 1 ||
      std::ranges::any_of(given, [](auto size) { return size < -1; }))
    Reject("a shape holds sizes, of which one may be -1, got ", given);
  Dims shape = given;
  // The sizes that are copied cancel, so a batch that is unknown does not hide the rest.
  Dims rest = input;
  Dims chosen;
  for (int dim = 0; dim < given.size(); ++dim) {
    if (given[dim] > 0) chosen.push_back(given[dim]);
    if (given[dim] != 0) continue;
    if (dim >= input.size()) Reject("the 0 in ", given, " names no dim of shape ", input);
    shape[dim] = std::exchange(rest[dim], 1);
  }
  if (!IsKnown(rest)) return shape;
  const std::int64_t count = NumElements(rest);
  const auto* const open = std::ranges::find(given, -1);
  if (open != given.end())
    shape[static_cast<int>(open - given.begin())] = count / NumElements(chosen);
  const bool fits =
      open != given.end() ? count % NumElements(chosen) == 0 : count == NumElements(chosen);
  if (!fits && !(IsKnown(input) && IsKnown(shape) && NumElements(input) == NumElements(shape)))
    Reject("shape ", input, " cannot be reshaped to ", given);
  return shape;
}

// Each run of dims that is merged or split must be evenly spaced.
std::optional<Dims> ReshapedStrides(const TensorMeta& input, const Dims& shape) {
  Dims strides = RowMajorStrides(shape);
  if (NumElements(shape) == 0) return strides;
  int source = input.rank();
  std::int64_t stride = 1;
  // What is left to hand out of the dims that were taken so far.
  std::int64_t left = 1;
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    while (left % shape[dim] != 0) {
      if (input.shape[--source] == 1) continue;
      if (left == 1) stride = input.strides[source];
      if (input.strides[source] != stride * left) return std::nullopt;
      left *= input.shape[source];
    }
    strides[dim] = stride;
    stride *= shape[dim];
    left /= shape[dim];
  }
  return strides;
}

Dims OrderOf(const Node& view, int rank) {
  const Dims& order = view.attributes.at("order").list();
  Dims dims;
  for (int dim = 0; dim < rank; ++dim) dims.push_back(dim);
  if (!std::ranges::is_permutation(order, dims))
    Reject("order must name each of the ", rank, " dims once, got ", order);
  return order;
}

Dims Permuted(const Dims& dims, const Dims& order) {
  Dims result;
  for (const std::int64_t dim : order) result.push_back(dims[static_cast<int>(dim)]);
  return result;
}

struct Range {
  Range(const Node& view, const Dims& shape)
      : dim(AxisOf({.shape = shape}, view.attributes)),
        step(view.attributes.at("range").list()[2]) {
    if (step == 0) Reject("a slice's step cannot be 0");
    const std::int64_t size = shape[dim];
    if (size == kUnknownDim) return;
    const auto position = [&](std::int64_t given) {
      return std::clamp<std::int64_t>(given < 0 ? given + size : given, step < 0 ? -1 : 0,
                                      step < 0 ? size - 1 : size);
    };
    first = position(view.attributes.at("range").list()[0]);
    const std::int64_t span = position(view.attributes.at("range").list()[1]) - first;
    step = std::clamp(step, -size - 1, size + 1);
    count = CeilDiv(std::max<std::int64_t>(step < 0 ? -span : span, 0), std::abs(step));
  }

  int dim;
  std::int64_t step;
  std::int64_t first = 0;
  std::int64_t count = kUnknownDim;
};

}  // namespace

ValueId Reshaped(Program& program, ValueId value, const Dims& shape) {
  return shape == program.shape(value) ? value : program.Add(kReshape, {value}, {{"shape", shape}});
}

ValueId ReshapedAtOnce(Program& program, ValueId value, const Dims& shape) {
  const Node* reshape = program.SoleProducer(value, kReshape);
  return Reshaped(program, reshape != nullptr ? reshape->inputs[0] : value, shape);
}

ValueId Sliced(Program& program, ValueId value, int dim, std::int64_t begin, std::int64_t end) {
  return program.Add(kSlice, {value}, {{"axis", dim}, {"range", {begin, end, 1}}});
}

Rearrangements::Rearrangements(const Program& program, ValueId value) : source_(value) {
  constexpr std::size_t kMaxViews = 8;
  for (const Node* view = program.SoleProducer(source_);
       view != nullptr && IsRearrangement(*view) && views_.size() < kMaxViews;
       view = program.SoleProducer(source_ = view->inputs[0]))
    views_.push_back(view);
}

ValueId Rearrangements::Of(Program& program, ValueId other) const {
  for (auto view = views_.rbegin(); view != views_.rend(); ++view)
    other = program.Add((*view)->op, {other}, (*view)->attributes);
  return other;
}

Dims ViewShape(const Node& view, const Dims& input) {
  if (view.op == kReshape) return ReshapedTo(view.attributes.at("shape").list(), input);
  if (view.op == kTranspose) return Permuted(input, OrderOf(view, input.size()));
  if (view.op == kExpand) {
    const TensorMeta other{.shape = view.attributes.at("shape").list()};
    if (std::ranges::any_of(other.shape, [](auto size) { return size < 0; }))
      Reject("a shape to expand to holds sizes, got ", other.shape);
    return Validated({.shape = BroadcastOperands({{.shape = input}, other}, -1).shape}).shape;
  }
  const Range range(view, input);
  Dims shape = input;
  shape[range.dim] = range.count;
  return shape;
}

std::optional<StridedView> ViewOf(const Node& view, const TensorMeta& input) {
  StridedView result{input};
  TensorMeta& meta = result.meta;
  meta.shape = ViewShape(view, input.shape);
  if (view.op == kReshape) {
    const std::optional<Dims> strides = ReshapedStrides(input, meta.shape);
    if (!strides) return std::nullopt;
    meta.strides = *strides;
  } else if (view.op == kTranspose) {
    meta.strides = Permuted(input.strides, OrderOf(view, input.rank()));
  } else if (view.op == kExpand) {
    meta.strides = BroadcastStrides(input, meta.rank() - input.rank(), meta.shape);
  } else if (const Range range(view, input.shape); NumElements(meta.shape) > 0) {
    result.offset = range.first * input.strides[range.dim];
    if (range.count > 1) meta.strides[range.dim] *= range.step;
  }
  meta = Validated(meta);
  return result;
}

TensorMeta Reshapable(const Node& reshape, const TensorMeta& input) {
  const Dims given = RowMajorStrides(ViewShape(reshape, input.shape));
  TensorMeta packed = input;
  Dims& strides = packed.strides = RowMajorStrides(input.shape);
  int inner = -1;
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (input.shape[dim] > 1 && input.strides[dim] == 1) inner = dim;
  }
  if (inner < 0 || NumElements(input.shape) == 0) return packed;
  // Between two dims, the reshape mixes nothing if its result has a boundary there too.
  const auto ends_a_run = [&](int dim) { return std::ranges::count(given, strides[dim]) > 0; };
  int first = inner;
  int last = inner;
  while (first > 0 && !ends_a_run(first - 1)) --first;
  while (!ends_a_run(last)) ++last;
  const std::int64_t after = strides[last];
  const std::int64_t run = strides[first] * input.shape[first] / after;
  for (int dim = first; dim < input.rank(); ++dim)
    strides[dim] = dim <= last ? strides[dim] / after : strides[dim] * run;
  return packed;
}

bool OnlyMerges(const Node& reshape, const Dims& input) {
  const Dims own = RowMajorStrides(input);
  return std::ranges::all_of(RowMajorStrides(ViewShape(reshape, input)), [&](std::int64_t stride) {
    return stride == 1 || stride == NumElements(input) || std::ranges::count(own, stride) > 0;
  });
}

TensorMeta Unmerged(TensorMeta result, const Dims& input) {
  result.strides = *ReshapedStrides(result, input);
  result.shape = input;
  return Validated(result);
}

TensorMeta Untransposed(const Node& view, const TensorMeta& result) {
  const Dims order = OrderOf(view, result.rank());
  TensorMeta input = result;
  for (int dim = 0; dim < result.rank(); ++dim) {
    input.shape[static_cast<int>(order[dim])] = result.shape[dim];
    input.strides[static_cast<int>(order[dim])] = result.strides[dim];
  }
  return input;
}

}  // namespace phi::inline v1::graph
