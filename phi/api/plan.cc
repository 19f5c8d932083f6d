#include "phi/api/plan.h"

#include "phi/api/global_registry.h"
#include "phi/core/context_state.h"
#include "phi/core/overlap.h"
#include "phi/core/text.h"
#include "phi/dispatch/packed_forms.h"
#include "phi/dispatch/selection.h"
#include "phi/dispatch/tuning/tuner.h"

namespace phi::inline v1 {
namespace {

template <class Body>
decltype(auto) Reporting(const Signature& signature, const Body& body) {
  return WithProblemInErrors([&]() -> const Signature& { return signature; }, body);
}

void RequireAsPlanned(std::string_view name, const TensorMeta& given, const TensorMeta& planned) {
  const bool same_type = given.is_scalar() ? KindOf(given.dtype) == KindOf(planned.dtype)
                                           : given.dtype == planned.dtype;
  if (given.kind == planned.kind &&
      (given.is_absent() ||
       (same_type && given.device == planned.device && SameLayout(given, planned))))
    return;
  Reject("'", name, "' was planned as ", planned, " on ", planned.device, ", got ", given, " on ",
         given.device);
}

void CheckOperands(const ResolvedCall& call, List<Input> inputs, List<Tensor*> outputs) {
  if (inputs.size() > call.inputs.size())
    Reject("expected at most ", call.inputs.size(), " inputs, got ", inputs.size());
  const Input absent = std::nullopt;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    RequireAsPlanned(call.op->inputs[i].name, (i < inputs.size() ? inputs[i] : absent).meta(),
                     call.inputs[i]);
  }
  for (std::size_t i = 0; i < std::min(outputs.size(), call.outputs.size()); ++i) {
    if (outputs[i] != nullptr && !outputs[i]->defined()) continue;
    RequireAsPlanned(call.op->outputs[i].name,
                     outputs[i] != nullptr ? outputs[i]->meta() : absent.meta(), call.outputs[i]);
  }
}

void CheckWorkspace(const PlanState& plan, List<Input> inputs, List<Tensor*> outputs,
                    std::span<std::byte> workspace) {
  if (workspace.size() < plan.workspace_bytes) {
    Reject("the workspace has ", workspace.size(), " bytes, but the plan needs ",
           plan.workspace_bytes);
  }
  const auto bytes = static_cast<std::int64_t>(plan.workspace_bytes);
  const auto require_apart = [&](std::string_view name, const TensorMeta& meta, const void* data) {
    if (bytes == 0 || !meta.is_tensor()) return;
    const auto distance =
        reinterpret_cast<std::intptr_t>(data) - reinterpret_cast<std::intptr_t>(workspace.data());
    const ByteRange range = ByteRangeOf(meta);
    if (distance + range.end > 0 && distance + range.begin < bytes &&
        Overlap({DType::kUInt8, {bytes}, {1}}, meta, distance))
      Reject("the workspace overlaps '", name, "'");
  };
  const OpDef& op = *plan.call.op;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    require_apart(op.inputs[i].name, inputs[i].meta(), inputs[i].data());
  for (std::size_t i = 0; i < std::min(outputs.size(), op.outputs.size()); ++i) {
    if (outputs[i] != nullptr)
      require_apart(op.outputs[i].name, outputs[i]->meta(), outputs[i]->data<const void>());
  }
}

}  // namespace

Plan::Plan(Context& context, const Signature& signature)
    : state_(Reporting(
          signature, [&] { return std::make_shared<PlanState>(BuildPlan(context, signature)); })) {}

const Signature& Plan::signature() const { return state_->signature; }
const std::vector<TensorMeta>& Plan::outputs() const { return state_->call.outputs; }
std::size_t Plan::workspace_bytes() const { return state_->workspace_bytes; }

const std::string& Plan::kernel() const { return state_->kernel; }

void Plan::Run(Context& context, List<Input> inputs, List<Tensor*> outputs,
               std::span<std::byte> workspace) const {
  Reporting(signature(), [&] {
    StateOf(context).RequireServes(state_->call.device);
    CheckOperands(state_->call, inputs, outputs);
    if (workspace.data() != nullptr) CheckWorkspace(*state_, inputs, outputs, workspace);
    RunPlan(*state_, context, inputs, outputs, workspace.data());
  });
}

Plan Plan::Tuned(Context& context) const {
  return Reporting(signature(), [&] {
    StateOf(context).RequireServes(state_->call.device);
    const auto tuned = std::make_shared<PlanState>(*state_);
    Tune(*tuned, context);
    return Plan(tuned);
  });
}

Plan Plan::Packed(Context& context, std::string_view input, const Tensor& value) const {
  return Reporting(signature(), [&] {
    const ResolvedCall& call = state_->call;
    const auto def = std::ranges::find(call.op->inputs, input, &InputDef::name);
    if (def == call.op->inputs.end()) Reject("there is no input '", input, "' to pack");
    const auto index = static_cast<int>(def - call.op->inputs.begin());
    StateOf(context).RequireServes(call.device);
    RequireAsPlanned(input, value.meta(), call.inputs[index]);
    const auto data = [&] { return value.data<const void>(); };
    if (PackedForms* const shared = Input(value).packed_forms())
      return Plan(shared->Pack(*state_, context, index, data));
    return Plan(FormCache(FormCache::kTrusted).Pack(*state_, context, index, data));
  });
}

std::vector<TensorMeta> InferMeta(const Signature& signature, const ContextOptions& options) {
  return Reporting(signature, [&] { return Resolve(signature, options).outputs; });
}

std::vector<Verdict> Explain(Context& context, const Signature& signature) {
  return Reporting(signature, [&] {
    const PlanState plan = OutlinePlan(signature, context.options());
    StateOf(context).RequireServes(plan.call.device);
    std::vector<Verdict> verdicts;
    for (const Step& step : plan.steps) {
      if (!step.is_cast) std::ranges::move(Weigh(step, context), std::back_inserter(verdicts));
    }
    return verdicts;
  });
}

}  // namespace phi::inline v1
