#include "python/plan.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/arguments.h"
#include "python/calls.h"
#include "python/operands.h"
#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

Signature SignatureOf(const Arguments& arguments) {
  const std::string& op = arguments.op.name;
  Signature signature = phi::SignatureOf(op, {}, arguments.attributes);
  for (const nb::handle input : arguments.inputs) {
    signature.inputs.push_back(
        input.is_none() ? TensorMeta::Absent()
                        : MetaOf(input, op + ": input " + std::to_string(signature.inputs.size())));
  }
  for (const nb::handle output : arguments.outputs.value_or(std::vector<nb::object>())) {
    std::optional<TensorMeta>& meta = signature.outputs.emplace_back();
    if (output.is_none()) continue;
    meta = nb::isinstance<Skip>(output) ? TensorMeta::Absent() : MetaOf(output, op + ": out");
  }
  return signature;
}

SharedContext& ContextFor(const Signature& signature, SharedContext* given) {
  if (given != nullptr) return *given;
  const auto first = std::ranges::find_if(signature.inputs, &TensorMeta::is_tensor);
  return DefaultContext(first != signature.inputs.end() ? first->device : Device::Cpu());
}

// Calls `Body` on an op's name and its arguments, or on a problem string.
template <auto Body>
auto OnDescription(std::string_view op, const nb::args& positional, const nb::kwargs& keywords) {
  const CallScope scope;
  const bool is_problem = op.find('=') != std::string_view::npos;
  if (is_problem &&
      (!positional.empty() || keywords.size() > (keywords.contains("context") ? 1U : 0U))) {
    throw InvalidArgumentError(
        "a problem string describes the whole call, so only context= can follow it");
  }
  const OpDef no_operands;
  const Arguments arguments(is_problem ? no_operands : GlobalRegistry().FindOp(op), positional,
                            keywords);
  const Signature signature = is_problem ? ParseProblem(op) : SignatureOf(arguments);
  return ContextFor(signature, arguments.context).Use([&](Context& context) {
    return Body(context, signature);
  });
}

std::vector<std::optional<TensorMeta>> TensorsAmong(const std::vector<TensorMeta>& metas) {
  std::vector<std::optional<TensorMeta>> tensors(metas.size());
  for (std::size_t i = 0; i < metas.size(); ++i) {
    if (metas[i].is_tensor()) tensors[i] = metas[i];
  }
  return tensors;
}

Plan MakePlan(Context& context, const Signature& signature) { return {context, signature}; }

std::vector<std::optional<TensorMeta>> InferOutputs(Context& context, const Signature& signature) {
  return TensorsAmong(InferMeta(signature, context.options()));
}

Plan TunePlan(const Plan& plan, SharedContext* given) {
  return ContextFor(plan.signature(), given).Use([&](Context& context) {
    return plan.Tuned(context);
  });
}

Plan PackPlan(const Plan& plan, std::string_view input, nb::handle value, SharedContext* given) {
  const CallScope scope;
  if (!IsTensor(value)) RejectValue("the value to pack", "a DLPack tensor", value);
  Operands operands(1);
  const Tensor& tensor = operands.Add(value, /*is_written=*/false);
  operands.Place(given);
  Plan packed = plan;
  operands.Run([&](Context& context) { packed = plan.Packed(context, input, tensor); });
  return packed;
}

void MakeMeta(TensorMeta* self, nb::handle shape, nb::handle dtype, nb::handle strides,
              nb::handle device) {
  new (self) TensorMeta(Validated({ToDType(dtype), ToDims("shape", shape),
                                   strides.is_none() ? Dims() : ToDims("strides", strides),
                                   ParseDevice(nb::str(device).c_str())}));
}

}  // namespace

TensorMeta MetaOf(nb::handle operand, const std::string& what) {
  if (nb::isinstance<TensorMeta>(operand)) return nb::cast<TensorMeta>(operand);
  if (IsTensor(operand)) {
    Operands operands(1);
    const Tensor& view = operands.Add(operand, /*is_written=*/false);
    operands.Place(nullptr);
    return view.meta();
  }
  if (const std::optional<Scalar> number = ToScalar(operand))
    return TensorMeta::HostScalar(number->dtype());
  RejectValue(what, "a DLPack tensor, a TensorMeta, a number or None", operand);
}

void BindPlanning(nb::module_& module) {
  nb::class_<TensorMeta>(module, "TensorMeta", "A tensor without its data.")
      .def("__init__", MakeMeta, "shape"_a, "dtype"_a = "float32", nb::kw_only(),
           "strides"_a = nb::none(), "device"_a = "cpu")
      .def_prop_ro("shape", [](const TensorMeta& self) { return ToTuple(self.shape); })
      .def_prop_ro(
          "strides", [](const TensorMeta& self) { return ToTuple(self.strides); }, "In elements.")
      .def_prop_ro("dtype", [](const TensorMeta& self) { return ToString(self.dtype); })
      .def_prop_ro("device", [](const TensorMeta& self) { return ToString(self.device); })
      .def("__repr__", [](const TensorMeta& self) { return ToString(self); });
  nb::class_<Verdict>(module, "Verdict", "What became of one candidate.")
      .def_ro("candidate", &Verdict::candidate)
      .def_ro("outputs", &Verdict::outputs)
      .def_ro("accepted", &Verdict::accepted)
      .def_ro("chosen", &Verdict::chosen)
      .def_ro("reason", &Verdict::reason)
      .def_ro("kernels", &Verdict::kernels)
      .def_prop_ro(
          "seconds", [](const Verdict& self) { return self.estimate.seconds; },
          "The estimate of its time, or 0.")
      .def("__repr__",
           [](const Verdict& self) { return "<" + self.candidate + ": " + self.reason + ">"; });
  nb::class_<Plan>(module, "Plan", "Everything about a call that does not depend on its data.")
      .def_prop_ro("problem", [](const Plan& self) { return ToString(self.signature()); })
      .def_prop_ro("outputs", [](const Plan& self) { return TensorsAmong(self.outputs()); })
      .def_prop_ro("kernel", &Plan::kernel)
      .def_prop_ro("workspace_bytes", &Plan::workspace_bytes)
      .def("run", RunPlan, "Takes the op's inputs, out= and context=, and runs the plan.")
      .def("tuned", TunePlan, nb::kw_only(), "context"_a = nb::none(),
           "The plan with the kernels that time fastest.")
      .def("packed", PackPlan, "input"_a, "value"_a, nb::kw_only(), "context"_a = nb::none(),
           "The plan with its own copy of an input that does not change.");
  module.def(
      "plan", OnDescription<MakePlan>,
      "Plans a call. It takes call's arguments, where a TensorMeta may stand for any tensor, "
      "or a problem string.");
  module.def("explain", OnDescription<Explain>,
             "Takes plan's arguments, and tells why each candidate is chosen or not.");
  module.def("infer_meta", OnDescription<InferOutputs>,
             "Takes plan's arguments, and describes the outputs. A dim of -1 is unknown.");
  module.def(
      "tune_range",
      [](std::string_view first, std::string_view last, SharedContext& shared) {
        shared.Use(
            [&](Context& context) { TuneRange(context, ParseProblem(first), ParseProblem(last)); });
      },
      "first"_a, "last"_a, nb::kw_only(), "context"_a,
      "Tunes every shape between two problem strings into the context's table.");
}

}  // namespace phi::python
