#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/arguments.h"
#include "python/errors.h"

namespace phi::python {
namespace {

using namespace nb::literals;

nb::object CallOp(std::string_view op, const nb::args& tensors, const nb::kwargs& keywords) {
  Arguments call(op, tensors, keywords);
  call.operands().Run([&](Context& context) {
    Call(context, op, call.inputs(), call.attributes(), call.outputs());
  });
  return call.Results();
}

Plan PlanOp(std::string_view op, const nb::args& tensors, const nb::kwargs& keywords) {
  Arguments call(op, tensors, keywords);
  return call.operands().Use([&](Context& context) { return Plan(context, call.signature()); });
}

std::vector<Verdict> ExplainOp(std::string_view op, const nb::args& tensors,
                               const nb::kwargs& keywords) {
  Arguments call(op, tensors, keywords);
  return call.operands().Use([&](Context& context) { return Explain(context, call.signature()); });
}

nb::object RunPlan(const Plan& plan, const nb::args& tensors, const nb::kwargs& keywords) {
  Arguments call(plan.signature().op, tensors, keywords);
  if (!call.attributes().empty())
    throw InvalidArgumentError("a plan's attributes are fixed, got '" +
                               std::string(call.attributes()[0].name) + "'");
  call.operands().Run([&](Context& context) { plan.Run(context, call.inputs(), call.outputs()); });
  return call.Results();
}

Plan TunePlan(const Plan& plan, SharedContext* given) {
  const Device device =
      std::ranges::find_if(plan.signature().inputs, &TensorMeta::is_tensor)->device;
  return (given != nullptr ? *given : DefaultContext(device)).Use([&](Context& context) {
    return plan.Tuned(context);
  });
}

Plan PackPlan(const Plan& plan, std::string_view input, nb::handle value, SharedContext* given) {
  const CallScope scope;
  if (!IsTensor(value)) throw InvalidArgumentError("the value to pack must be a DLPack tensor");
  Operands operands(1);
  const Tensor& tensor = operands.Add(value, /*is_written=*/false);
  operands.Place(given);
  Plan packed = plan;
  operands.Run([&](Context& context) { packed = plan.Packed(context, input, tensor); });
  return packed;
}

std::vector<std::optional<TensorMeta>> OutputsOf(const Plan& plan) {
  std::vector<std::optional<TensorMeta>> outputs;
  for (const TensorMeta& meta : plan.outputs())
    outputs.push_back(meta.is_tensor() ? std::optional(meta) : std::nullopt);
  return outputs;
}

void BindPlan(nb::module_& module) {
  nb::class_<TensorMeta>(module, "TensorMeta", "A tensor without its data.")
      .def_prop_ro("shape", [](const TensorMeta& self) { return ToTuple(self.shape); })
      .def_prop_ro(
          "strides", [](const TensorMeta& self) { return ToTuple(self.strides); }, "In elements.")
      .def_prop_ro("dtype", [](const TensorMeta& self) { return ToString(self.dtype); })
      .def("__repr__", [](const TensorMeta& self) { return ToString(self); });
  nb::class_<Verdict>(module, "Verdict", "What became of one candidate.")
      .def_ro("candidate", &Verdict::candidate)
      .def_ro("outputs", &Verdict::outputs)
      .def_ro("accepted", &Verdict::accepted)
      .def_ro("chosen", &Verdict::chosen)
      .def_ro("reason", &Verdict::reason)
      .def_ro("kernels", &Verdict::kernels)
      .def("__repr__",
           [](const Verdict& self) { return "<" + self.candidate + ": " + self.reason + ">"; });
  nb::class_<Plan>(module, "Plan", "Everything about a call that does not depend on its data.")
      .def_prop_ro("problem", [](const Plan& self) { return ToString(self.signature()); })
      .def_prop_ro("outputs", OutputsOf)
      .def_prop_ro("kernel", &Plan::kernel)
      .def_prop_ro("workspace_bytes", &Plan::workspace_bytes)
      .def("run", RunPlan, "run(*tensors, context=None, out=None): as call.")
      .def("tuned", TunePlan, nb::kw_only(), "context"_a = nb::none(),
           "The plan with the kernels that time fastest.")
      .def("packed", PackPlan, "input"_a, "value"_a, nb::kw_only(), "context"_a = nb::none(),
           "The plan with its own copy of an input that does not change.");
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT: the macro names its own variables.
  BindErrors(module);
  nb::class_<Skip>(module, "Skip").def(nb::init<>()).def("__repr__", [](const Skip&) {
    return "SKIP";
  });
  WatchInterpreterExit();
  BindResult(module);
  BindContext(module);
  BindPlan(module);
  module.def("call", CallOp,
             "call(op, *tensors, context=None, out=None, **attributes): runs an op.");
  module.def("plan", PlanOp, "Takes call's arguments, and runs nothing.");
  module.def("explain", ExplainOp,
             "Takes call's arguments, and tells why each candidate is chosen or not.");
  module.def(
      "tune_range",
      [](std::string_view first, std::string_view last, SharedContext& shared) {
        shared.Use(
            [&](Context& context) { TuneRange(context, ParseProblem(first), ParseProblem(last)); });
      },
      "first"_a, "last"_a, nb::kw_only(), "context"_a,
      "Tunes every shape between two problem strings into the context's table.");
  module.def(
      "ops", [] { return GlobalRegistry().OpNames(); }, "The name of every op.");
  module.def("cuda_device_count", CudaDeviceCount);
  module.def("load_plugin", LoadPlugin, "file"_a, "Adds a plug-in's ops and kernels.");
  module.def("version", Version);
}

}  // namespace phi::python
