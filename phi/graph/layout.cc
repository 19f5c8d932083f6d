// Convolutions write their channels innermost, and every other op follows its input, so an image
// changes its layout only inside the first and the last kernel. A result that would next be copied,
// into a concat, an output or the order that a reshape needs, is written there at once.
#include "phi/graph/layout.h"

#include "phi/api/global_registry.h"
#include "phi/graph/passes/draft.h"
#include "phi/graph/views.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/copy.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1::graph {
namespace {

using Base = Place::Base;

constexpr int kMaxLookAhead = 16;

Place Moved(Place place, const StridedView& view) {
  place.offset += view.offset * SizeOf(view.meta.dtype);
  place.meta = view.meta;
  return place;
}

// Whether `next` is the slice of one tensor that follows `place` along `axis`.
bool Continues(const Place& place, const Place& next, int axis) {
  if (NumElements(place.meta.shape) == 0 || NumElements(next.meta.shape) == 0) return false;
  StridedView after{place.meta, place.meta.shape[axis] * place.meta.strides[axis]};
  after.meta.shape[axis] = next.meta.shape[axis];
  return Moved(place, after) == next;
}

// The one slice that the places make up, if each continues the one before.
std::optional<Place> Joined(std::span<const Place> places, int axis) {
  Place joined = places.front();
  for (const Place& next : places.subspan(1)) {
    if (!Continues(joined, next, axis)) return std::nullopt;
    joined.meta.shape[axis] += next.meta.shape[axis];
  }
  return joined;
}

TensorMeta RowMajor(TensorMeta meta) {
  meta.strides = {};
  return Validated(meta);
}

class Planner {
 public:
  Planner(const Program& program, Context& context, Evaluator& evaluator, Executable& graph)
      : program_(program), context_(context), evaluator_(evaluator), graph_(graph) {}

  void Plan() {
    for (int i = 0; i < std::ssize(graph_.inputs); ++i)
      places_[program_.inputs()[i].value] = {graph_.inputs[i], Base::kInput, i};
    for (int i = 0; i < std::ssize(graph_.outputs); ++i)
      unwritten_.emplace(program_.sink().inputs[i], i);
    for (const NodeId id : program_.Schedule()) {
      const Node& node = program_.node(id);
      AboutNodes(node.names(), [&] {
        if (IsView(node)) return AddView(node);
        return node.op == "concat" ? AddConcat(node) : AddCall(node);
      });
      for (const ValueId output : node.outputs) WriteOutputs(output);
    }
    while (!unwritten_.empty()) WriteOutputs(unwritten_.begin()->first);
  }

 private:
  // An output that has no strides yet takes the order of `natural`.
  Place OutputPlace(int index, const TensorMeta& natural) {
    TensorMeta& output = graph_.outputs[index];
    if (output.strides.empty()) output = Validated(DenseLike(natural));
    return {output, Base::kOutput, index};
  }

  void WriteOutputs(ValueId value) {
    while (const auto entry = unwritten_.extract(value)) {
      const Place from = PlaceOf(value);
      Copy(from, OutputPlace(entry.mapped(), from.meta), {});
    }
  }

  TensorMeta MetaOf(ValueId value, const Dims& strides = {}) const {
    return Validated({program_.dtype(value), program_.shape(value), strides, graph_.device});
  }

  Place NewBuffer(const TensorMeta& meta) {
    graph_.buffers.push_back({ByteRangeOf(meta).size()});
    return {meta, Base::kBuffer, static_cast<int>(graph_.buffers.size()) - 1};
  }

  // A constant gets `strides`.
  Place PlaceOf(ValueId value, const Dims& strides = {}) {
    if (value == kNoValue || program_[value].meta.is_absent()) return {};
    if (!program_.IsConstant(value)) return places_.at(value);
    if (!program_.IsTensor(value)) {
      graph_.numbers.push_back(program_[value].number);
      return {program_[value].meta, Base::kNumber, static_cast<int>(graph_.numbers.size()) - 1};
    }
    graph_.constants.push_back(
        {program_.pool().Get(context_, evaluator_, program_, value, MetaOf(value, strides))});
    return {graph_.constants.back().weights->meta(), Base::kConstant,
            static_cast<int>(graph_.constants.size()) - 1};
  }

  void Copy(const Place& from, const Place& to, std::vector<std::string> nodes) {
    if (from != to && NumElements(to.meta.shape) > 0)
      graph_.launches.push_back(
          {"cast", {{"dtype", to.meta.dtype}}, {from}, {to}, std::move(nodes)});
  }

  // Whether the reader takes `value` as a slice of a larger tensor, with no copy.
  static bool TakesASlice(const Node& reader, ValueId value) {
    if (reader.op.empty() || IsView(reader)) return false;
    const OperandLayout layout = GlobalRegistry().FindOp(reader.op).layout;
    return layout == OperandLayout::kAny ||
           (layout == OperandLayout::kImagesOrSlice && reader.inputs[0] == value);
  }

  // Whether a concat's result needs no memory but a slice like that.
  bool MayBeASlice(ValueId whole, const TensorMeta& slice) const {
    return !places_.contains(whole) && slice.dtype == program_.dtype(whole) &&
           std::ranges::all_of(program_[whole].users,
                               [&](NodeId id) { return TakesASlice(program_.node(id), whole); });
  }

  int AxisOf(const Node& concat) const {
    return ConcatDim({program_[concat.output()].meta}, concat.attributes);
  }

  // The memory of a concat's result, in the order of `part` if it has none yet.
  Place WholeOf(const Node& concat, const TensorMeta& part, int depth) {
    const ValueId whole = concat.output();
    if (!places_.contains(whole)) {
      const Dims order = InferConcat({part, part}, concat.attributes).strides;
      const bool has_order = order.size() == program_.shape(whole).size();
      places_[whole] =
          HomeOf(whole, DenseLike(MetaOf(whole, has_order ? order : Dims())), depth + 1);
    }
    return places_.at(whole);
  }

  // The slices of a concat's result that its inputs fill.
  std::vector<Place> PartsOf(const Node& concat, const Place& whole) const {
    const int axis = AxisOf(concat);
    std::vector<Place> parts;
    StridedView part{whole.meta};
    for (const ValueId input : concat.inputs) {
      part.meta.shape[axis] = IsPlaceholder(program_[input].meta) ? 0 : program_.shape(input)[axis];
      parts.push_back(Moved(whole, {Validated(part.meta), part.offset}));
      part.offset += part.meta.shape[axis] * whole.meta.strides[axis];
    }
    return parts;
  }

  // How to pack the input of a reshape, which lies as `natural`, for those that read its result.
  TensorMeta PackedFor(const Node& reshape, const TensorMeta& natural) const {
    const auto needs_row_major = [&](NodeId id) {
      const Node& reader = program_.node(id);
      return reader.op.empty() || reader.op == kReshape ||
             (!IsView(reader) &&
              GlobalRegistry().FindOp(reader.op).layout == OperandLayout::kRowMajor);
    };
    return std::ranges::any_of(program_[reshape.output()].users, needs_row_major)
               ? RowMajor(natural)
               : Validated(Reshapable(reshape, natural));
  }

  // For the input of a reshape: the output that it leads to, if that is row-major too.
  Place RowMajorHome(const Node& reshape, const TensorMeta& dense, int depth) {
    const auto output = unwritten_.find(reshape.output());
    if (output == unwritten_.end()) {
      const std::vector<NodeId>& users = program_[reshape.output()].users;
      const Node& next = program_.node(users.front());
      return users.size() == 1 && next.op == kReshape && depth < kMaxLookAhead
                 ? RowMajorHome(next, dense, depth + 1)
                 : NewBuffer(dense);
    }
    const TensorMeta reshaped = MetaOf(reshape.output());
    return SameLayout(OutputPlace(output->second, reshaped).meta, reshaped)
               ? Place{dense, Base::kOutput, output->second}
               : NewBuffer(dense);
  }

  // Where to write `value`, whose producer would give it the layout `natural`.
  Place HomeOf(ValueId value, const TensorMeta& natural, int depth = 0) {
    const std::vector<NodeId>& users = program_[value].users;
    if (NumElements(natural.shape) == 0 || depth == kMaxLookAhead) return NewBuffer(natural);
    const Node& first = program_.node(users.front());
    if (const auto output = unwritten_.find(value); output != unwritten_.end()) {
      const Place place = OutputPlace(output->second, natural);
      return users.size() == 1 || SameLayout(place.meta, natural) ? place : NewBuffer(natural);
    }
    if (users.size() == 1 && first.op == kTranspose) {
      Place home = HomeOf(first.output(), ViewOf(first, natural)->meta, depth + 1);
      home.meta = Untransposed(first, home.meta);
      return home;
    }
    if (users.size() == 1 && first.op == kReshape) {
      const TensorMeta packed = ViewOf(first, natural) ? natural : PackedFor(first, natural);
      if (OnlyMerges(first, packed.shape)) {
        Place home = HomeOf(first.output(), ViewOf(first, packed)->meta, depth + 1);
        home.meta = Unmerged(home.meta, packed.shape);
        return home;
      }
      return SameLayout(packed, RowMajor(natural)) ? RowMajorHome(first, RowMajor(natural), depth)
                                                   : NewBuffer(packed);
    }
    // The whole of a concat lives as long as its parts do, so of several it takes the last.
    NodeId concat = kNoNode;
    for (const NodeId id : users) {
      if (!TakesASlice(program_.node(id), value)) return NewBuffer(natural);
      if (program_.node(id).op == "concat") concat = std::max(concat, id);
    }
    if (concat == kNoNode) return NewBuffer(natural);
    const Node& join = program_.node(concat);
    if (program_.dtype(join.output()) != natural.dtype) return NewBuffer(natural);
    const auto index = std::ranges::find(join.inputs, value) - join.inputs.begin();
    return PartsOf(join, WholeOf(join, natural, depth))[index];
  }

  void AddView(const Node& view) {
    Place input = places_.at(view.inputs[0]);
    if (!ViewOf(view, input.meta)) {
      const Place dense = NewBuffer(PackedFor(view, input.meta));
      Copy(std::exchange(input, dense), dense, view.names());
    }
    places_[view.output()] = Moved(input, *ViewOf(view, input.meta));
  }

  void AddConcat(const Node& concat) {
    std::vector<Place> inputs;
    inputs.reserve(concat.inputs.size());
    for (const ValueId input : concat.inputs) inputs.push_back(PlaceOf(input));
    const Place& largest = *std::ranges::max_element(
        inputs, {}, [](const Place& input) { return NumElements(input.meta.shape); });
    if (NumElements(largest.meta.shape) == 0) {
      places_[concat.output()] = NewBuffer(MetaOf(concat.output()));
      return;
    }
    // Inputs that lie side by side already, in a later concat, are read there or copied as one.
    const int axis = AxisOf(concat);
    if (const std::optional<Place> joined = Joined(inputs, axis);
        joined && MayBeASlice(concat.output(), joined->meta)) {
      places_[concat.output()] = *joined;
      return;
    }
    const Place whole = WholeOf(concat, largest.meta, 0);
    const std::vector<Place> parts = PartsOf(concat, whole);
    const auto moves = [&](std::size_t i) { return i < parts.size() && inputs[i] != parts[i]; };
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!moves(i)) continue;
      auto [from, to] = std::pair(inputs[i], parts[i]);
      to.meta.strides = whole.meta.strides;
      for (; moves(i + 1) && Continues(from, inputs[i + 1], axis); ++i)
        to.meta.shape[axis] = from.meta.shape[axis] += inputs[i + 1].meta.shape[axis];
      Copy(from, to, concat.names());
    }
  }

  // A few columns would not fill the CPU's vectors, so these run along the rows.
  bool KeepsRowsInnermost(const Node& node, const TensorMeta& x, const TensorMeta& result) const {
    constexpr std::int64_t kFewColumns = 8;
    return node.op == "matmul" && !graph_.device.is_cuda() && x.rank() == 2 && result.rank() == 2 &&
           x.strides[IsSet(node.attributes, "transpose_x") ? 1 : 0] == 1 &&
           result.shape[1] <= kFewColumns && result.shape[0] > result.shape[1];
  }

  // A kernel that writes in the order of its image would have its result copied.
  void ReorderBeforeEnlarging(Launch& launch, const TensorMeta& natural) {
    const TensorMeta& result = launch.outputs[0].meta;
    Place& image = launch.inputs[0];
    if (GlobalRegistry().FindOp(launch.op).layout != OperandLayout::kImages ||
        !result.is_tensor() || !SameLayout(result, RowMajor(result)) ||
        SameLayout(result, natural) || SameLayout(image.meta, RowMajor(image.meta)) ||
        2 * NumElements(image.meta.shape) > NumElements(result.shape))
      return;
    const Place copy = NewBuffer(RowMajor(image.meta));
    Copy(std::exchange(image, copy), copy, launch.nodes);
  }

  void AddCall(const Node& node) {
    const bool is_conv = ConvKindOf(node) || (IsQLinear(node) && node.op != "qlinear_matmul");
    Launch launch{node.op, node.attributes, {}, {}, node.names()};
    Signature signature{node.op, {}, node.attributes};
    for (const ValueId input : node.inputs) {
      // The GPU's implicit GEMMs add up a pixel's channels, and several read the filter in place.
      const bool is_gpu_filter = is_conv && launch.inputs.size() == 1 && graph_.device.is_cuda();
      launch.inputs.push_back(
          PlaceOf(input, is_gpu_filter ? ChannelsLastStrides(program_.shape(input)) : Dims()));
      signature.inputs.push_back(launch.inputs.back().meta);
    }
    std::vector<TensorMeta> natural = InferMeta(signature, context_.options());
    if (is_conv) {
      Image image(natural[0], node.attributes);
      image.channels_innermost = true;
      natural[0].strides = image.Like(natural[0].dtype, natural[0].shape).strides;
    }
    if (KeepsRowsInnermost(node, signature.inputs[0], natural[0]))
      natural[0].strides = {1, natural[0].shape[0]};
    for (std::size_t i = 0; i < natural.size(); ++i) {
      const ValueId output = node.outputs[i];
      const bool is_read = natural[i].is_tensor() && !program_[output].users.empty();
      launch.outputs.push_back(places_[output] =
                                   is_read ? HomeOf(output, Validated(natural[i])) : Place());
    }
    ReorderBeforeEnlarging(launch, natural[0]);
    graph_.launches.push_back(std::move(launch));
  }

  const Program& program_;
  Context& context_;
  Evaluator& evaluator_;
  Executable& graph_;
  std::map<ValueId, Place> places_;
  /// The places among the graph's outputs that each value has yet to fill.
  std::multimap<ValueId, int> unwritten_;
};

}  // namespace

void ChooseLayouts(const Program& program, Context& context, Evaluator& evaluator,
                   Executable& graph) {
  Planner(program, context, evaluator, graph).Plan();
}

}  // namespace phi::inline v1::graph
