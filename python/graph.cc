// phi_kernels.Graph.
#include "python/graph.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/arguments.h"
#include "python/operands.h"
#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

struct Value {
  Graph::Value handle;
  TensorMeta meta;
};

Value Described(const Graph& graph, Graph::Value handle) { return {handle, graph.meta(handle)}; }

Graph::Value AddConstant(Graph& graph, nb::handle constant, SharedContext* given) {
  if (!IsTensor(constant)) {
    const std::optional<Scalar> number = ToScalar(constant);
    if (!number)
      RejectValue("a graph's operand", "a Value, a DLPack tensor, a number or None", constant);
    return graph.Number(*number);
  }
  const CallScope scope;
  Operands operands(1);
  Tensor weights;
  const Tensor& view = operands.Add(constant, /*is_written=*/false);
  operands.Place(given);
  // The graph itself is only ever changed under the interpreter's lock.
  operands.Run([&](Context& context) {
    weights = Input(view).packed_forms() != nullptr ? view : PackedWeights(context, view);
  });
  return graph.Constant(weights);
}

Graph::Value HandleOf(Graph& graph, nb::handle operand, SharedContext* context = nullptr) {
  if (operand.is_none()) return {};
  return nb::isinstance<Value>(operand) ? nb::cast<Value&>(operand).handle
                                        : AddConstant(graph, operand, context);
}

nb::object CallInGraph(Graph& graph, std::string_view op, const nb::args& positional,
                       const nb::kwargs& keywords) {
  const CallScope scope;
  const nb::object name = keywords.attr("pop")("name", "");
  if (!nb::isinstance<nb::str>(name)) RejectValue("name", "a string", name);
  const Arguments arguments(GlobalRegistry().FindOp(op), positional, keywords);
  if (arguments.outputs)
    throw InvalidArgumentError("a node takes no out=; the graph places its results");
  std::vector<Graph::Value> inputs;
  inputs.reserve(arguments.inputs.size());
  for (const nb::handle input : arguments.inputs)
    inputs.push_back(HandleOf(graph, input, arguments.context));
  nb::list results;
  nb::list tail;
  const std::vector<OutputDef>& defs = arguments.op.outputs;
  for (const Graph::Value output :
       graph.Call(op, inputs, arguments.attributes, nb::cast<std::string_view>(name))) {
    const Value value = Described(graph, output);
    (defs[results.size()].is_list ? tail : results)
        .append(value.meta.is_absent() ? nb::none() : nb::cast(value));
  }
  if (defs.back().is_list) results.append(tail);
  return defs.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
}

template <Graph::Value (Graph::*kView)(Graph::Value, const Dims&, std::string_view)>
Value AddView(Graph& graph, nb::handle x, nb::handle dims, std::string_view name) {
  return Described(graph,
                   (graph.*kView)(HandleOf(graph, x), ToDims("the dims of a view", dims), name));
}

Value AddSlice(Graph& graph, nb::handle x, int axis, std::optional<std::int64_t> start,
               std::optional<std::int64_t> stop, std::int64_t step, std::string_view name) {
  return Described(graph, graph.Slice(HandleOf(graph, x), axis, start.value_or(step < 0 ? -1 : 0),
                                      stop.value_or(step < 0 ? INT64_MIN : INT64_MAX), step, name));
}

// Lets `graph.conv2d(x, w)` stand for `graph.call("conv2d", x, w)`.
nb::object MethodForOp(nb::handle graph, std::string_view name) {
  try {
    GlobalRegistry().FindOp(name);
  } catch (const NotFoundError& error) {
    throw nb::attribute_error(error.what());
  }
  return nb::module_::import_("functools").attr("partial")(graph.attr("call"), name);
}

}  // namespace

void BindGraph(nb::module_& module) {
  nb::class_<Value>(module, "Value", "A tensor of a graph.")
      .def_prop_ro("shape", [](const Value& self) { return ToTuple(self.meta.shape); })
      .def_prop_ro("dtype", [](const Value& self) { return ToString(self.meta.dtype); })
      .def("__repr__", [](const Value& self) { return "<Value " + ToString(self.meta) + ">"; });
  nb::class_<Graph>(module, "Graph",
                    "A network. Each op is a method, with its function's arguments and name=.")
      .def(nb::init<>())
      .def("__copy__", [](const Graph& self) { return self; })
      .def(
          "input",
          [](Graph& self, nb::handle shape, nb::handle dtype, std::string_view name) {
            return Described(self, self.Input(ToDType(dtype), ToDims("shape", shape), name));
          },
          "shape"_a, "dtype"_a = "float32", nb::kw_only(), "name"_a = "",
          "Adds an input. A size of -1 may change from run to run.")
      .def(
          "constant",
          [](Graph& self, nb::handle tensor, SharedContext* context) {
            return Described(self, AddConstant(self, tensor, context));
          },
          "tensor"_a, nb::kw_only(), "context"_a = nb::none(),
          "Adds a copy of a tensor. One that is given to an op becomes a constant too.")
      .def("call", CallInGraph, "Adds an op by its name.")
      .def("__getattr__", MethodForOp)
      .def("reshape", AddView<&Graph::Reshape>, "x"_a, "shape"_a, nb::kw_only(), "name"_a = "",
           "A size of 0 is the input's, and one of -1 is what is left.")
      .def("transpose", AddView<&Graph::Transpose>, "x"_a, "order"_a, nb::kw_only(), "name"_a = "")
      .def("expand", AddView<&Graph::Expand>, "x"_a, "shape"_a, nb::kw_only(), "name"_a = "")
      .def("slice", AddSlice, "x"_a, "axis"_a, "start"_a = nb::none(), "stop"_a = nb::none(),
           "step"_a = 1, nb::kw_only(), "name"_a = "")
      .def(
          "output",
          [](Graph& self, const nb::args& values) {
            // So that one that is refused adds none.
            Graph changed = self;
            for (const nb::handle value : values) changed.Output(HandleOf(changed, value));
            self = changed;
          },
          "Makes these values the next outputs.");
  module.def(
      "graph_passes",
      [] {
        nb::list names;
        for (const std::string& name : GraphPasses()) names.append(name);
        return names;
      },
      "The passes that CompiledGraph can be told to skip.");
}

}  // namespace phi::python
