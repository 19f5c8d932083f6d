#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>

#include "tools/commands.h"
#include "tools/operands.h"

namespace phi::tools {
namespace {

void PrintPlan(const Plan& plan) {
  const OpDef& op = GlobalRegistry().FindOp(plan.signature().op);
  for (std::size_t i = 0; i < op.outputs.size(); ++i)
    std::cout << op.outputs[i].name << ": " << ToString(plan.outputs()[i]) << '\n';
  std::cout << "kernel: " << plan.kernel() << "\nworkspace: " << plan.workspace_bytes()
            << " bytes\n";
}

Plan PlanFor(Context& context, const Signature& signature) {
  const Plan plan(context, signature);
  return context.options().tuning ? plan.Tuned(context) : plan;
}

}  // namespace

void ExplainProblem(Context& context, const Signature& signature) {
  // Tuning comes first, so that the verdicts can tell of it.
  if (context.options().tuning) PlanFor(context, signature);
  std::string outputs;
  for (const Verdict& verdict : Explain(context, signature)) {
    if (verdict.outputs != outputs)
      std::cout << "candidates for " << (outputs = verdict.outputs) << ":\n";
    const char* outcome = verdict.chosen ? "chosen" : verdict.accepted ? "accepts" : "declines";
    std::cout << "  " << std::left << std::setw(7) << verdict.backend.name << ' ' << std::setw(16)
              << verdict.candidate << ' ' << outcome << ": " << verdict.reason << '\n';
  }
  PrintPlan(PlanFor(context, signature));
}

void TimeProblem(Context& context, const Signature& signature, std::string_view packed) {
  constexpr double kBurstSeconds = 0.03;
  Plan plan = PlanFor(context, signature);
  // A forced kernel, or tuning, must not apply to the calls that fill the operands.
  Context filler({.cuda_device = context.options().cuda_device});
  Operands operands(filler, plan);
  if (!packed.empty()) {
    const std::vector<InputDef>& defs = GlobalRegistry().FindOp(signature.op).inputs;
    const auto index =
        static_cast<std::size_t>(std::ranges::find(defs, packed, &InputDef::name) - defs.begin());
    plan = plan.Packed(context, packed,
                       index < operands.inputs.size() ? operands.inputs[index] : Tensor());
  }
  PrintPlan(plan);

  const std::vector<Input> inputs = operands.Inputs(plan);
  const std::vector<Tensor*> outputs = operands.Outputs();
  const bool on_gpu = std::ranges::any_of(
      signature.inputs, [](const TensorMeta& meta) { return meta.device.is_cuda(); });
  const auto seconds_for = [&](std::int64_t runs) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t run = 0; run < runs; ++run) plan.Run(context, inputs, outputs);
    if (on_gpu) context.Synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds_for(1);
  std::int64_t runs = 1;
  while (seconds_for(runs) < kBurstSeconds) runs *= 2;
  std::array<double, 7> microseconds = {};
  for (double& time : microseconds) time = seconds_for(runs) / static_cast<double>(runs) * 1e6;
  std::ranges::sort(microseconds);
  std::cout << std::fixed << std::setprecision(2)
            << "time: " << microseconds[microseconds.size() / 2] << " us (the median of "
            << microseconds.size() << " bursts of " << runs << ", from " << microseconds.front()
            << " to " << microseconds.back() << ")\n";
}

}  // namespace phi::tools
