#include "phi/capi/boundary.h"

using namespace phi::capi;

struct phi_plan {  // NOLINT(readability-identifier-naming): C's conventions.
  explicit phi_plan(const phi::Plan& given) : plan(given), problem(ToString(plan.signature())) {
    for (const phi::TensorMeta& meta : plan.outputs()) outputs.push_back(ToC(meta));
  }

  phi::Plan plan;
  std::string problem;
  std::vector<phi_tensor> outputs;
};

namespace {

const phi::Plan& PlanOf(const phi_plan* plan) { return NonNull(plan, "plan")->plan; }

}  // namespace

phi_status phi_call(phi_context* context, const char* op, phi_operands operands,
                    const phi_attribute* attributes, std::int32_t attribute_count) {
  return Guarded([&] {
    const Operands views(context, operands);
    phi::Call(ContextOf(context), NonNull(op, "op"), views.inputs(),
              AttributesOf(context, attributes, attribute_count), views.outputs());
  });
}

phi_status phi_plan_create(phi_context* context, const char* op, phi_operands operands,
                           const phi_attribute* attributes, std::int32_t attribute_count,
                           phi_plan** plan) {
  return Create(plan, [&] {
    phi::Signature signature =
        phi::SignatureOf(NonNull(op, "op"), {}, AttributesOf(context, attributes, attribute_count));
    for (const phi_tensor& input :
         ItemsOf(operands.inputs, operands.input_count, phi::kMaxOperands, "inputs"))
      signature.inputs.push_back(
          About("input", signature.inputs.size(), [&] { return MetaOf(input); }));
    for (const phi_tensor& output :
         ItemsOf(operands.outputs, operands.output_count, phi::kMaxOperands, "outputs"))
      signature.outputs.push_back(About("output", signature.outputs.size(), [&] {
        return output.kind == PHI_INFERRED ? std::nullopt : std::optional(MetaOf(output));
      }));
    return phi::Plan(ContextOf(context), signature);
  });
}

phi_status phi_plan_parse(phi_context* context, const char* problem, phi_plan** plan) {
  return Create(plan, [&] {
    return phi::Plan(ContextOf(context), phi::ParseProblem(NonNull(problem, "problem")));
  });
}

phi_status phi_plan_tuned(const phi_plan* plan, phi_context* context, phi_plan** tuned) {
  return Create(tuned, [&] { return PlanOf(plan).Tuned(ContextOf(context)); });
}

phi_status phi_plan_packed(const phi_plan* plan, phi_context* context, const char* input,
                           const phi_tensor* value, phi_plan** packed) {
  return Create(packed, [&] {
    return PlanOf(plan).Packed(ContextOf(context), NonNull(input, "input"),
                               TensorOf(*NonNull(value, "value")));
  });
}

void phi_plan_destroy(phi_plan* plan) { delete plan; }

phi_status phi_plan_describe(const phi_plan* plan, phi_plan_info* info) {
  return Guarded([&] {
    const phi::Plan& held = PlanOf(plan);
    *NonNull(info, "info") = {plan->outputs.data(), static_cast<std::int32_t>(plan->outputs.size()),
                              held.workspace_bytes(), plan->problem.c_str(), held.kernel().c_str()};
  });
}

phi_status phi_plan_run(const phi_plan* plan, phi_context* context, phi_operands operands,
                        void* workspace, std::size_t workspace_bytes) {
  return Guarded([&] {
    const Operands views(context, operands);
    PlanOf(plan).Run(
        ContextOf(context), views.inputs(), views.outputs(),
        {static_cast<std::byte*>(workspace), workspace != nullptr ? workspace_bytes : 0});
  });
}
