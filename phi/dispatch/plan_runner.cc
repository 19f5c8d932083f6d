#include <memory_resource>

#include "phi/core/arithmetic.h"
#include "phi/core/context_state.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/overlap.h"
#include "phi/core/text.h"
#include "phi/dispatch/packed_forms.h"
#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {
namespace {

using Slots = std::pmr::vector<void*>;

[[gnu::noinline]] void RequireDisjoint(const PlanState& plan, const Separation& pair,
                                       std::int64_t distance) {
  const ResolvedCall& call = plan.call;
  const int output = pair.output_slot - plan.first_output_slot();
  const bool is_input = pair.other_slot < plan.first_output_slot();
  const int other = pair.other_slot - (is_input ? 0 : plan.first_output_slot());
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
    if (!apart && !(distance == 0 && pair.may_coincide)) RequireDisjoint(plan, pair, distance);
  }
}

void RunSteps(const PlanState& plan, Context& context, const Slots& slots, void* workspace) {
  std::pmr::vector<const void*> inputs(std::max<std::size_t>(plan.call.inputs.size(), 1),
                                       slots.get_allocator());
  Slots outputs(plan.call.outputs.size(), slots.get_allocator());
  for (const Step& step : plan.steps) {
    std::ranges::transform(step.input_slots, inputs.begin(), [&](int slot) { return slots[slot]; });
    std::ranges::transform(step.output_slots, outputs.begin(),
                           [&](int slot) { return slots[slot]; });
    const std::shared_ptr<void> own =
        step.allocates_workspace
            ? AllocateShared(context.options().allocator,
                             step.choice.kernel->workspace_bytes() + WorkspaceLayout::kAlignment,
                             plan.call.device, context.stream())
            : nullptr;
    step.choice.kernel->Run({context,
                             {inputs.data(), step.input_slots.size()},
                             {outputs.data(), step.output_slots.size()},
                             own ? AlignUp(own.get(), WorkspaceLayout::kAlignment) : workspace});
  }
}

void Execute(const PlanState& plan, Context& context, Slots& slots, std::byte* workspace) {
  static constexpr Scalar kZero = 0;
  slots[plan.zero_slot()] = const_cast<Scalar*>(&kZero);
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
  int slot = plan.first_temporary_slot();
  for (const Temporary& temporary : plan.temporaries) {
    slots[slot++] = temporary.constant ? const_cast<void*>(temporary.constant.get())
                    : plan.allocates_temporaries
                        ? allocated.emplace_back(context.Allocate(temporary.meta)).data()
                        : workspace + temporary.offset;
  }
  RunSteps(plan, context, slots, workspace + plan.temporary_bytes);
}

// New outputs are allocated into `fresh`. Returns whether the caller gave any.
bool BindOutputs(const PlanState& plan, Context& context, List<Tensor*> outputs, Slots& slots,
                 std::span<std::shared_ptr<void>> fresh) {
  const ResolvedCall& call = plan.call;
  bool has_given = false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    void*& data = slots[plan.first_output_slot() + i];
    if (outputs[i]->is_read_only()) Reject("output '", call.op->outputs[i].name, "' is read-only");
    if (outputs[i]->defined()) {
      data = outputs[i]->data();
      has_given = true;
    } else if (std::ranges::count(outputs.first(i), outputs[i]) > 0) {
      Reject("output '", call.op->outputs[i].name, "' is the same tensor as an earlier output");
    } else if (plan.output_bytes[i] > 0) {
      fresh[i] = AllocateShared(context.options().allocator, plan.output_bytes[i], call.device,
                                context.stream());
      data = Advance(fresh[i].get(), -ByteRangeOf(call.outputs[i]).begin);
    }
  }
  return has_given;
}

}  // namespace

void RunChecked(const PlanState& plan, Context& context, std::span<void* const> operands,
                std::byte* workspace) {
  Slots slots(plan.first_temporary_slot() + plan.temporaries.size(), nullptr,
              &StateOf(context).operand_lists);
  std::ranges::copy(operands, slots.begin());
  Execute(plan, context, slots, workspace);
}

void RunPlan(const PlanState& plan, Context& context, List<Input> inputs, List<Tensor*> outputs,
             std::byte* workspace) {
  const ResolvedCall& call = plan.call;
  if (outputs.size() != call.outputs.size())
    Reject("expected ", call.outputs.size(), " outputs, got ", outputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    PackedForms* const forms = inputs[i].packed_forms();
    const auto packed = forms != nullptr ? forms->PlanToRun(plan, context, i) : nullptr;
    // The caller's workspace was sized for the plan as it is.
    if (packed && (workspace == nullptr || packed->workspace_bytes <= plan.workspace_bytes))
      return RunPlan(*packed, context, inputs, outputs, workspace);
  }
  std::array<std::byte, 512> stack;
  std::pmr::monotonic_buffer_resource lists(stack.data(), stack.size(),
                                            &StateOf(context).operand_lists);
  Slots slots(plan.first_temporary_slot() + plan.temporaries.size(), nullptr, &lists);
  for (std::size_t i = 0; i < inputs.size(); ++i) slots[i] = const_cast<void*>(inputs[i].data());

  // The caller sees a new output only once the whole run has succeeded.
  std::pmr::vector<std::shared_ptr<void>> fresh(outputs.size(), &lists);
  if (BindOutputs(plan, context, outputs, slots, fresh)) CheckOverlaps(plan, slots);
  Execute(plan, context, slots, workspace);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!call.outputs[i].is_tensor() || outputs[i]->defined()) continue;
    Context::State::Adopt(*outputs[i], slots[plan.first_output_slot() + i], call.outputs[i],
                          std::move(fresh[i]));
  }
}

}  // namespace phi::inline v1
