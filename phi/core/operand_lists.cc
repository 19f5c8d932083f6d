#include "phi/core/operand_lists.h"

#include <algorithm>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

// Repeats the list among `defs` until there are `total`, or at least once. Returns where it starts.
template <class Def>
int Expand(std::vector<Def>& defs, std::size_t total) {
  const auto first = static_cast<int>(std::ranges::find_if(defs, &Def::is_list) - defs.begin());
  if (first == std::ssize(defs)) return first;
  const Def list = defs[first];
  const std::size_t added = std::max(total, defs.size()) - defs.size();
  defs.insert(defs.begin() + first, added, list);
  for (std::size_t i = 0; i <= added; ++i) defs[first + i].name = StrCat(list.name, "[", i, "]");
  return first;
}

}  // namespace

std::vector<InputDef> InputsOf(const OpDef& op, std::size_t count) {
  std::vector<InputDef> inputs = op.inputs;
  Expand(inputs, count);
  return inputs;
}

bool HasLists(const OpDef& op) {
  return op.outputs.back().is_list || std::ranges::any_of(op.inputs, &InputDef::is_list);
}

void ExpandInputList(OpDef& op, std::size_t input_count) {
  const std::size_t before = op.inputs.size();
  const int first = Expand(op.inputs, input_count);
  for (OutputDef& output : op.outputs) {
    for (std::optional<int>* input : {&output.gradient_of, &output.in_place_of}) {
      if (*input > first) **input += static_cast<int>(op.inputs.size() - before);
    }
  }
}

void ExpandOutputList(OpDef& op, std::size_t output_count) {
  const int first = Expand(op.outputs, output_count);
  const auto is_in_list = [&](int input) {
    return input < std::ssize(op.inputs) && op.inputs[input].is_list;
  };
  for (int i = first; i < std::ssize(op.outputs); ++i) {
    for (std::optional<int>* input : {&op.outputs[i].gradient_of, &op.outputs[i].in_place_of}) {
      if (!*input || !is_in_list(**input)) continue;
      **input += i - first;
      if (!is_in_list(**input)) input->reset();
    }
  }
}

}  // namespace phi::inline v1
