#include "phi/graph/constants.h"

#include <bit>

#include "phi/api/call.h"
#include "phi/graph/views.h"

namespace phi::inline v1::graph {
namespace {

// The same text for the same computation on the same weights, in any program.
std::string RecipeOf(const Program& program, ValueId value) {
  std::map<ValueId, std::size_t> results;
  const auto name_of = [&](ValueId input) {
    if (input == kNoValue) return std::string("none");
    if (const auto result = results.find(input); result != results.end())
      return StrCat("%", result->second);
    if (program[input].meta.is_scalar()) return ToString(AttributeValue(program[input].number));
    return StrCat("#", program[input].weights->id());
  };
  std::string text;
  for (const NodeId id : program.Ancestors({value}, true)) {
    const Node& node = program.node(id);
    text += node.op;
    for (const ValueId input : node.inputs) text += StrCat(" ", name_of(input));
    for (const auto& [name, attribute] : node.attributes) text += StrCat(" ", name, "=", attribute);
    text += ";";
    for (const ValueId output : node.outputs) results.emplace(output, results.size());
  }
  return text + name_of(value);
}

}  // namespace

Evaluator::Evaluator(Context& caller)
    : context_({.cuda_device = caller.options().cuda_device,
                .stream = caller.stream(),
                .threads = caller.options().threads,
                .parallel_for = std::bind_front(&Context::RunTasks, &caller),
                .max_isa = caller.options().max_isa,
                .deterministic = true,
                .promotion = caller.options().promotion}) {}

Tensor Evaluator::WithStrides(const Tensor& tensor, const Dims& strides) {
  const TensorMeta meta{tensor.dtype(), tensor.shape(), strides};
  if (SameLayout(tensor.meta(), meta)) return tensor;
  Tensor copy = context_.Allocate(meta);
  Call(context_, "cast", {tensor}, {{"dtype", meta.dtype}}, {&copy});
  return copy;
}

Tensor Evaluator::View(const Node& view, const Tensor& input) {
  const std::optional<StridedView> found = ViewOf(view, input.meta());
  if (!found) return View(view, WithStrides(input, {}));
  return input.AsStrided(found->meta.shape, found->meta.strides, found->offset);
}

Tensor Evaluator::Compute(const Program& program, ValueId value, const Dims& strides) {
  std::map<ValueId, Tensor> tensors;
  const auto tensor_of = [&](ValueId id) -> const Tensor& {
    if (program[id].weights && !tensors.contains(id)) {
      const Tensor given = program[id].weights->Elements(context_);
      tensors[id] = given.device().is_cuda() ? context_.CopyTo(Device::Cpu(), given) : given;
    }
    return tensors.at(id);
  };
  for (const NodeId id : program.Ancestors({value}, true)) {
    const Node& node = program.node(id);
    if (IsView(node)) {
      tensors[node.output()] = View(node, tensor_of(node.inputs[0]));
      continue;
    }
    std::vector<Input> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) {
      inputs.push_back(program.IsTensor(input) ? Input(tensor_of(input))
                       : input == kNoValue     ? Input(std::nullopt)
                                               : Input(program[input].number));
    }
    std::vector<Attribute> attributes;
    for (const auto& [name, attribute] : node.attributes) attributes.push_back({name, attribute});
    const std::vector<Tensor> outputs =
        AboutNodes(node.names(), [&] { return Call(context_, node.op, inputs, attributes); });
    for (std::size_t i = 0; i < outputs.size(); ++i) tensors[node.outputs[i]] = outputs[i];
  }
  return WithStrides(tensor_of(value), strides);
}

std::shared_ptr<Weights> ConstantPool::Get(Context& context, Evaluator& evaluator,
                                           const Program& program, ValueId value,
                                           const TensorMeta& wanted) {
  const std::string key = StrCat(wanted, wanted.device, RecipeOf(program, value));
  const std::scoped_lock lock(mutex_);
  if (const auto found = held_.find(key); found != held_.end()) {
    if (auto held = found->second.lock()) return held;
  }
  std::shared_ptr<Weights> fresh = program[value].weights;
  if (!fresh || fresh->meta().device != wanted.device || !SameLayout(fresh->meta(), wanted)) {
    fresh = std::make_shared<Weights>(
        context.CopyTo(wanted.device, evaluator.Compute(program, value, wanted.strides)),
        context.options().allocator.get());
    if (wanted.device.is_cuda()) context.Synchronize();  // It may be used on any stream.
  }
  // A sweep each time the count reaches a power of two keeps the dead entries in proportion.
  if (std::has_single_bit(held_.size()))
    std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  held_[key] = fresh;
  return fresh;
}

}  // namespace phi::inline v1::graph
