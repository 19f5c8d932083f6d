#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/arguments.h"
#include "python/calls.h"
#include "python/errors.h"
#include "python/graph.h"
#include "python/packed_weights.h"
#include "python/plan.h"
#include "python/result.h"
#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

// What the package makes each op's function from.
void BindDefinitions(nb::module_& module) {
  nb::class_<InputDef>(module, "InputDef")
      .def_ro("name", &InputDef::name)
      .def_ro("optional", &InputDef::optional)
      .def_ro("is_list", &InputDef::is_list);
  nb::class_<OutputDef>(module, "OutputDef")
      .def_ro("name", &OutputDef::name)
      .def_ro("is_list", &OutputDef::is_list);
  nb::class_<AttributeDef>(module, "AttributeDef")
      .def_ro("name", &AttributeDef::name)
      .def_prop_ro("type", [](const AttributeDef& self) { return static_cast<int>(self.type); })
      .def_prop_ro("default",
                   [](const AttributeDef& self) { return ToObject(self.default_value); });
  nb::class_<OpDef>(module, "OpDef")
      .def_ro("name", &OpDef::name)
      .def_ro("aliases", &OpDef::aliases)
      .def_ro("summary", &OpDef::summary)
      .def_ro("inputs", &OpDef::inputs)
      .def_ro("outputs", &OpDef::outputs)
      .def_ro("attributes", &OpDef::attributes)
      .def_ro("samples", &OpDef::samples);
  module.def(
      "definition", [](std::string_view op) -> const OpDef& { return GlobalRegistry().FindOp(op); },
      nb::rv_policy::reference);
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
  BindPackedWeights(module);
  BindPlanning(module);
  BindGraph(module);
  BindCompiledGraph(module);
  BindDefinitions(module);
  module.def("call", CallOp, "Runs an op by its name, with the arguments of its own function.");
  module.def(
      "ops", [] { return GlobalRegistry().OpNames(); }, "The name of every op.");
  module.def("cuda_device_count", CudaDeviceCount);
  module.def("load_plugin", LoadPlugin, "file"_a, "Adds a plug-in's ops and kernels.");
  module.def("version", Version);
}

}  // namespace phi::python
