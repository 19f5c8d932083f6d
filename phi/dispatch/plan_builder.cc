#include "phi/api/global_registry.h"
#include "phi/core/arithmetic.h"
#include "phi/core/context_state.h"
#include "phi/core/text.h"
#include "phi/dispatch/plan_state.h"
#include "phi/dispatch/selection.h"
#include "phi/infermeta/image.h"

namespace phi::inline v1 {
namespace {

// What it takes to align a workspace that starts anywhere.
constexpr std::size_t kAlignmentSlack = WorkspaceLayout::kAlignment - 1;

struct Operand {
  TensorMeta meta;
  int slot;
};

bool HasElements(const TensorMeta& meta) { return meta.is_tensor() && NumElements(meta.shape) > 0; }

// No memory holds more, and it leaves planners room to multiply a size by a pitch.
void RequireAddressable(const std::vector<TensorMeta>& operands) {
  constexpr int kMaxElementBits = 48;
  for (const TensorMeta& meta : operands) {
    if (NumElements(meta.shape) <= std::int64_t{1} << kMaxElementBits) continue;
    throw ResourceExhaustedError(StrCat("a plan takes tensors of at most 2^", kMaxElementBits,
                                        " elements, got ", meta.shape));
  }
}

// On a GPU, casting a norm's few parameters costs a launch for each.
void KeepNarrowInputs(ResolvedCall& call, const std::vector<RegisteredCandidate>& candidates) {
  const std::vector<std::string>& names = candidates.front().candidate->narrow_inputs;
  const auto agrees = [&](const RegisteredCandidate& entry) {
    return entry.candidate->narrow_inputs == names;
  };
  if (!IsHalf(call.dtype) || !std::ranges::all_of(candidates, agrees)) return;
  std::vector<DType> dtypes = call.promoted_dtypes;
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    if (!call.inputs[i].is_tensor() || std::ranges::count(names, call.op->inputs[i].name) == 0)
      continue;
    if (call.inputs[i].dtype != call.dtype) return;
    dtypes[i] = call.dtype;
  }
  call.promoted_dtypes = std::move(dtypes);
}

Operand AddTemporary(PlanState& plan, TensorMeta meta, DType dtype) {
  meta.dtype = dtype;
  plan.temporaries.push_back({Validated(meta)});
  return {meta, plan.first_temporary_slot() + static_cast<int>(plan.temporaries.size()) - 1};
}

void AddCast(PlanState& plan, const Operand& from, const Operand& to) {
  if (!HasElements(to.meta)) return;
  const Problem problem{
      &GlobalRegistry().FindOp("cast"), plan.call.device, from.meta.dtype, {from.meta}, {to.meta},
      {{"dtype", to.meta.dtype}}};
  plan.steps.push_back({problem, {from.slot}, {to.slot}, /*is_cast=*/true});
}

Operand StageInput(PlanState& plan, int index) {
  const ResolvedCall& call = plan.call;
  Operand operand{call.inputs[index], index};
  if (!operand.meta.is_tensor()) return operand;
  const auto leader = std::ranges::find(call.op->inputs, InputRole::kData, &InputDef::role);
  const TensorMeta& first = leader == call.op->inputs.end()
                                ? operand.meta
                                : call.inputs[leader - call.op->inputs.begin()];
  const TensorMeta packed = PackedAs(call.op->layout, operand.meta, first, call.attributes);
  const auto copy_as = [&](DType dtype) {
    const Operand staged = AddTemporary(plan, packed, dtype);
    AddCast(plan, operand, staged);
    operand = staged;
  };
  // Of the casts of mixed precision, only those to 16 bits change a value.
  if (const DType mixed = call.mixed_dtypes[index]; IsHalf(mixed) && operand.meta.dtype != mixed)
    copy_as(mixed);
  const DType promoted = call.promoted_dtypes[index];
  const bool kernel_widens = call.op->elementwise && ComputeDType(operand.meta.dtype) == promoted;
  const bool takes_slice = call.op->layout == OperandLayout::kImagesOrSlice && index == 0 &&
                           SlicePitch(operand.meta, call.attributes) > 0;
  const bool is_misplaced =
      call.op->layout != OperandLayout::kAny && !takes_slice && !SameLayout(operand.meta, packed);
  if (is_misplaced || (operand.meta.dtype != promoted && !kernel_widens)) copy_as(promoted);
  return operand;
}

Operand StageOutput(PlanState& plan, const Problem& problem, int index) {
  const ResolvedCall& call = plan.call;
  const Operand given{call.outputs[index], plan.first_output_slot() + index};
  if (!given.meta.is_tensor()) return given;
  // A kernel gives a gradient in the dtype in which it got the input.
  const std::optional<int> input = call.op->outputs[index].gradient_of;
  const DType dtype = input ? problem.inputs[*input].dtype : given.meta.dtype;
  const TensorMeta& inferred = call.inferred_outputs[index];
  if (call.op->layout != OperandLayout::kAny && !SameLayout(given.meta, inferred))
    return AddTemporary(plan, inferred, dtype);
  return dtype == given.meta.dtype ? given : AddTemporary(plan, DenseLike(given.meta), dtype);
}

void AddMainSteps(PlanState& plan, const Step& whole) {
  const std::vector<TensorMeta>& outputs = whole.problem.outputs;
  if (!plan.call.op->separate_outputs) {
    if (std::ranges::any_of(outputs, HasElements)) plan.steps.push_back(whole);
    return;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!HasElements(outputs[i])) continue;
    Step& part = plan.steps.emplace_back(whole);
    std::ranges::fill(part.problem.outputs, TensorMeta::Absent());
    part.problem.outputs[i] = outputs[i];
  }
}

void AddSteps(PlanState& plan) {
  const ResolvedCall& call = plan.call;
  const auto is_empty = [](const TensorMeta& meta) {
    return meta.is_tensor() && !HasElements(meta);
  };
  if (call.op->elementwise && std::ranges::any_of(call.inputs, is_empty)) {
    // Only a gradient can have elements then, and a sum over nothing is zero.
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      AddCast(plan, {TensorMeta::HostScalar(call.outputs[i].dtype), plan.zero_slot()},
              {call.outputs[i], plan.first_output_slot() + i});
    }
    return;
  }
  Step whole{{call.op, call.device, call.dtype, {}, {}, call.attributes}, {}, {}};
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    const Operand operand = StageInput(plan, i);
    whole.problem.inputs.push_back(operand.meta);
    whole.input_slots.push_back(operand.slot);
  }
  for (int i = 0; i < std::ssize(call.outputs); ++i) {
    const Operand operand = StageOutput(plan, whole.problem, i);
    whole.problem.outputs.push_back(operand.meta);
    whole.output_slots.push_back(operand.slot);
  }
  AddMainSteps(plan, whole);
  for (int i = 0; i < std::ssize(call.outputs); ++i) {
    if (whole.output_slots[i] < plan.first_temporary_slot()) continue;
    AddCast(plan, {whole.problem.outputs[i], whole.output_slots[i]},
            {call.outputs[i], plan.first_output_slot() + i});
  }
}

void DivideWorkspace(PlanState& plan, std::size_t limit) {
  limit -= std::min(limit, kAlignmentSlack);
  const std::size_t bytes = plan.LayOutTemporaries();
  plan.allocates_temporaries = bytes > limit;
  plan.temporary_bytes = plan.allocates_temporaries ? 0 : bytes;
  for (Step& step : plan.steps) step.problem.workspace_limit = limit - plan.temporary_bytes;
}

bool MayRunInPlace(const ResolvedCall& call, int output, int input) {
  const TensorMeta& to = call.outputs[output];
  const TensorMeta& from = call.inputs[input];
  if (!SameLayout(to, from) || SizeOf(to.dtype) != SizeOf(from.dtype)) return false;
  if (call.op->outputs[output].in_place_of == input) return true;
  // A gradient that is summed over a broadcast is not elementwise.
  return call.op->elementwise && std::ranges::all_of(call.inputs, [&](const TensorMeta& other) {
           return NumElements(other.shape) <= NumElements(to.shape);
         });
}

void AddSeparations(PlanState& plan) {
  const ResolvedCall& call = plan.call;
  for (int output = 0; output < std::ssize(call.outputs); ++output) {
    const ByteRange range = ByteRangeOf(call.outputs[output]);
    plan.output_bytes.push_back(range.size());
    if (range.size() == 0) continue;
    const auto separate = [&](int slot, const TensorMeta& other, bool may_coincide) {
      if (HasElements(other))
        plan.separations.push_back(
            {plan.first_output_slot() + output, slot, range, ByteRangeOf(other), may_coincide});
    };
    for (int input = 0; input < std::ssize(call.inputs); ++input)
      separate(input, call.inputs[input], MayRunInPlace(call, output, input));
    for (int other = 0; other < output; ++other)
      separate(plan.first_output_slot() + other, call.outputs[other], false);
  }
}

}  // namespace

std::size_t PlanState::LayOutTemporaries() {
  WorkspaceLayout layout;
  for (Temporary& temporary : temporaries) {
    if (!temporary.constant) temporary.offset = layout.Reserve(ByteRangeOf(temporary.meta).size());
  }
  return layout.size();
}

void PlanState::SumUpSteps() {
  std::size_t largest = 0;
  std::vector<std::string> names;
  for (Step& step : steps) {
    const std::size_t bytes = step.choice.kernel->workspace_bytes();
    step.allocates_workspace = bytes > step.problem.workspace_limit;
    if (!step.allocates_workspace) largest = std::max(largest, bytes);
    names.push_back(step.is_cast ? "cast" : step.choice.name());
  }
  kernel = names.empty() ? "none" : Join(names, " + ");
  workspace_bytes = temporary_bytes + largest;
  if (workspace_bytes > 0) workspace_bytes += kAlignmentSlack;
}

PlanState OutlinePlan(const Signature& signature, const ContextOptions& options) {
  ResolvedCall call = Resolve(signature, options);
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (IsKnown(call.inputs[i].shape)) continue;
    Reject("a plan needs every size, but input '", call.op->inputs[i].name, "' has shape ",
           call.inputs[i].shape);
  }
  RequireAddressable(call.inputs);
  RequireAddressable(call.outputs);
  // A dtype without a kernel is an error even if the tensors are empty.
  KeepNarrowInputs(call, GlobalRegistry().Candidates(call.op->name, call.device.type, call.dtype));
  PlanState plan{signature, std::move(call)};
  AddSteps(plan);
  DivideWorkspace(plan, options.workspace_limit);
  AddSeparations(plan);
  return plan;
}

PlanState BuildPlan(Context& context, const Signature& signature, InPlace in_place) {
  PlanState plan = OutlinePlan(signature, context.options());
  StateOf(context).RequireServes(plan.call.device);
  for (Step& step : plan.steps) {
    step.problem.may_run_in_place = in_place == InPlace::kAllowed;
    step.choice = Select(step, context);
  }
  plan.problem = ToString(signature);
  plan.SumUpSteps();
  return plan;
}

}  // namespace phi::inline v1
