// Mixed precision casts every parameter and every gradient, and inference folds a norm into every
// filter. Most of those steps take less time than their launch does. So the ones that read only
// inputs move to the start and the ones that give only outputs to the end, where they are joined.
#include "phi/graph/batching.h"

#include <map>
#include <set>

namespace phi::inline v1::graph {
namespace {

using Base = Place::Base;

// A larger tensor gains little, and would hold more of the arena for the whole run.
constexpr std::int64_t kMostElements = 1 << 21;

bool IsSmallAndFlat(const Launch& launch) {
  if ((launch.op != "cast" && launch.op != "fold_batch_norms") ||
      !launch.inputs[0].meta.is_tensor() || !launch.outputs[0].meta.is_tensor())
    return false;
  const TensorMeta& from = launch.inputs[0].meta;
  const TensorMeta& to = launch.outputs[0].meta;
  return ComputeDType(from.dtype) == DType::kFloat32 && ComputeDType(to.dtype) == DType::kFloat32 &&
         NumElements(from.shape) <= kMostElements && SameLayout(from, to) &&
         SameLayout(from, Validated(DenseLike(from)));
}

class Batches {
 public:
  void Add(Launch step) {
    const std::string kind =
        ToString(Signature{step.op, {{step.inputs[0].meta.dtype, {}}}, step.attributes});
    const auto [open, is_new] = open_.try_emplace(kind, launches_.size());
    if (is_new || launches_[open->second].inputs.size() + step.inputs.size() > kMaxOperands) {
      open->second = launches_.size();
      launches_.push_back(std::move(step));
      return;
    }
    Launch& batch = launches_[open->second];
    if (batch.op == "cast") batch.op = "cast_each";
    std::ranges::copy(step.inputs, std::back_inserter(batch.inputs));
    std::ranges::copy(step.outputs, std::back_inserter(batch.outputs));
    std::ranges::copy(step.nodes, std::back_inserter(batch.nodes));
  }

  std::vector<Launch>& launches() { return launches_; }

 private:
  std::vector<Launch> launches_;
  /// For each op, dtype and set of attributes, the launch that still has room.
  std::map<std::string, std::size_t> open_;
};

}  // namespace

void BatchSmallSteps(Executable& graph) {
  std::set<int> read_outputs;
  for (const Launch& launch : graph.launches) {
    for (const Place& input : launch.inputs) {
      if (input.base == Base::kOutput) read_outputs.insert(input.index);
    }
  }
  const auto is_given = [](const Place& place) {
    return place.base == Base::kInput || place.base == Base::kConstant;
  };
  const auto is_final = [&](const Place& place) {
    return place.base == Base::kOutput && !read_outputs.contains(place.index);
  };
  Batches first;
  Batches last;
  std::vector<Launch> others;
  for (Launch& launch : graph.launches) {
    const bool is_small = IsSmallAndFlat(launch);
    if (is_small && std::ranges::all_of(launch.inputs, is_given)) {
      first.Add(std::move(launch));
    } else if (is_small && std::ranges::all_of(launch.outputs, is_final)) {
      last.Add(std::move(launch));
    } else {
      others.push_back(std::move(launch));
    }
  }
  graph.launches.clear();
  for (std::vector<Launch>* part : {&first.launches(), &others, &last.launches()})
    std::ranges::move(*part, std::back_inserter(graph.launches));
}

}  // namespace phi::inline v1::graph
