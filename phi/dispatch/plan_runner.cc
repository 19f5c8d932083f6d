#include <optional>

#include "phi/core/arithmetic.h"
#include "phi/core/context_state.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/overlap.h"
#include "phi/core/text.h"
#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {
namespace {

using Slots = std::array<void*, kSlotCount>;

[[gnu::noinline]] void RequireDisjoint(const ResolvedCall& call, const Separation& pair,
                                       std::int64_t distance) {
  const int output = pair.output_slot - kFirstOutputSlot;
  const bool is_input = pair.other_slot < kFirstOutputSlot;
  const int other = pair.other_slot - (is_input ? 0 : kFirstOutputSlot);
  if (!Overlap(call.outputs[output], (is_input ? call.inputs : call.outputs)[other], distance))
    return;
  Reject("output '", call.op->outputs[output].name, "' overlaps ",
         is_input ? "input '" + call.op->inputs[other].name
                  : "output '" + call.op->outputs[other].name,
         "'", pair.may_coincide ? " without being the same tensor" : "");
}

void CheckOverlaps(const PlanState& plan, const Slots& slots) {
  for (const Separation& pair : plan.separations) {
    const auto distance = reinterpret_cast<std::intptr_t>(slots[pair.other_slot]) -
                          reinterpret_cast<std::intptr_t>(slots[pair.output_slot]);
    const bool apart = distance + pair.other.end <= pair.output.begin ||
                       pair.output.end <= distance + pair.other.begin;
    if (!apart && !(distance == 0 && pair.may_coincide)) RequireDisjoint(plan.call, pair, distance);
  }
}

void RunSteps(const PlanState& plan, Context& context, const Slots& slots, void* workspace) {
  for (const Step& step : plan.steps) {
    std::array<const void*, kMaxOperands> inputs;
    std::array<void*, kMaxOperands> outputs;
    std::ranges::transform(step.input_slots, inputs.begin(), [&](int slot) { return slots[slot]; });
    std::ranges::transform(step.output_slots, outputs.begin(),
                           [&](int slot) { return slots[slot]; });
    step.choice.kernel->Run({context,
                             {inputs.data(), step.input_slots.size()},
                             {outputs.data(), step.output_slots.size()},
                             workspace});
  }
}

void Execute(const PlanState& plan, Context& context, Slots& slots, std::byte* workspace) {
  CheckOverlaps(plan, slots);
  const Device device = plan.call.device;
  if (const auto& trace = context.options().trace) trace({plan.problem, plan.kernel});
  const cuda::DeviceGuard guard(device);
  const cuda::NamedRange range(device, plan.problem.c_str());
  std::shared_ptr<void> scratch;
  if (plan.workspace_bytes > 0) {
    if (workspace == nullptr)
      scratch = StateOf(context).workspaces.Get(plan.workspace_bytes, device, context.stream());
    workspace = AlignUp(scratch ? scratch.get() : workspace, WorkspaceLayout::kAlignment);
  }
  std::vector<Tensor> allocated;
  int slot = kFirstTemporarySlot;
  for (const Temporary& temporary : plan.temporaries) {
    slots[slot++] = plan.allocates_temporaries
                        ? allocated.emplace_back(context.Allocate(temporary.meta)).data()
                        : workspace + temporary.offset;
  }
  RunSteps(plan, context, slots, workspace + plan.temporary_bytes);
}

}  // namespace

void RunPlan(const PlanState& plan, Context& context, List<Input> inputs, List<Tensor*> outputs,
             std::byte* workspace) {
  const ResolvedCall& call = plan.call;
  if (outputs.size() != call.outputs.size())
    Reject("expected ", call.outputs.size(), " outputs, got ", outputs.size());
  static constexpr Scalar kZero = 0;
  Slots slots;
  slots[kZeroSlot] = const_cast<Scalar*>(&kZero);
  for (std::size_t i = 0; i < call.inputs.size(); ++i)
    slots[i] = i < inputs.size() ? const_cast<void*>(inputs[i].data()) : nullptr;

  // The caller sees a new output only once the whole run has succeeded.
  std::array<std::shared_ptr<void>, kMaxOperands> fresh;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    void*& data = slots[kFirstOutputSlot + i];
    data = outputs[i] != nullptr ? outputs[i]->data() : nullptr;
    if (outputs[i] != nullptr && !outputs[i]->defined() &&
        std::ranges::count(outputs.first(i), outputs[i]) > 0)
      Reject("output '", call.op->outputs[i].name, "' is the same tensor as an earlier output");
    if (plan.output_bytes[i] == 0 || outputs[i]->defined()) continue;
    fresh[i] = AllocateShared(context.options().allocator, plan.output_bytes[i], call.device,
                              context.stream());
    data = Advance(fresh[i].get(), -ByteRangeOf(call.outputs[i]).begin);
  }
  Execute(plan, context, slots, workspace);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!call.outputs[i].is_tensor() || outputs[i]->defined()) continue;
    Context::State::Adopt(*outputs[i], slots[kFirstOutputSlot + i], call.outputs[i],
                          std::move(fresh[i]));
  }
}

}  // namespace phi::inline v1
