#include "phi/api/call.h"

#include "phi/core/context_state.h"
#include "phi/dispatch/call_key.h"
#include "phi/dispatch/plan_state.h"
#include "phi/dispatch/tuning/tuner.h"

namespace phi::inline v1 {
namespace {

// Calls `run` with the plan, from the context's cache if it is there.
template <class Run>
void WithPlan(Context& context, std::string_view op, List<Input> inputs, List<Attribute> attributes,
              List<Tensor*> outputs, const Run& run) {
  const auto describe = [&] { return SignatureOf(op, inputs, attributes, outputs); };
  WithProblemInErrors(describe, [&] {
    PlanCache& cache = StateOf(context).plans;
    const PlanCache::Key key = MakeCallKey(cache, op, inputs, attributes, outputs);
    if (const void* cached = cache.Find(key)) return run(*static_cast<const PlanState*>(cached));
    const std::shared_ptr<const PlanState> plan =
        PlanForCall(context, describe(), InPlace::kAllowed);
    cache.Insert(key, plan);
    run(*plan);
  });
}

}  // namespace

void Call(Context& context, std::string_view op, List<Input> inputs, List<Attribute> attributes,
          List<Tensor*> outputs) {
  WithPlan(context, op, inputs, attributes, outputs,
           [&](const PlanState& plan) { RunPlan(plan, context, inputs, outputs, nullptr); });
}

std::vector<Tensor> Call(Context& context, std::string_view op, List<Input> inputs,
                         List<Attribute> attributes) {
  std::vector<Tensor> outputs;
  WithPlan(context, op, inputs, attributes, {}, [&](const PlanState& plan) {
    outputs.resize(plan.call.outputs.size());
    std::pmr::vector<Tensor*> pointers(outputs.size(), &StateOf(context).operand_lists);
    std::ranges::transform(outputs, pointers.begin(), [](Tensor& output) { return &output; });
    RunPlan(plan, context, inputs, pointers, nullptr);
  });
  return outputs;
}

}  // namespace phi::inline v1
