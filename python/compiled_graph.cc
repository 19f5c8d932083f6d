// phi_kernels.CompiledGraph and GraphPlan.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/graph.h"
#include "python/operands.h"
#include "python/plan.h"
#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

// Runs are on the context that it was compiled with, unless they name another.
template <class Held>
struct WithContext {
  SharedContext* context_or(SharedContext* given) const {
    return given != nullptr ? given : nb::cast<SharedContext*>(context);
  }

  Held held;
  nb::object context;
};

using Compiled = WithContext<CompiledGraph>;
using Planned = WithContext<GraphPlan>;

// The tensors of one run.
class Invocation {
 public:
  Invocation(const nb::args& inputs, const nb::list& outputs, SharedContext* context)
      : operands_(inputs.size() + outputs.size()) {
    std::vector<const Tensor*> views;
    for (const nb::handle input : inputs) views.push_back(&Add(input, /*is_written=*/false));
    for (const nb::handle output : outputs) outputs_.push_back(&Add(output, /*is_written=*/true));
    operands_.Place(context);
    for (const Tensor* view : views) inputs_.push_back(*view);
  }

  Operands& operands() { return operands_; }
  List<Tensor> inputs() const { return inputs_; }
  List<Tensor*> outputs() const { return outputs_; }

 private:
  Tensor& Add(nb::handle operand, bool is_written) {
    if (!IsTensor(operand))
      RejectValue(is_written ? "out" : "a graph's input", "a DLPack tensor", operand);
    return operands_.Add(operand, is_written);
  }

  Operands operands_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor*> outputs_;
};

template <class Held>
nb::object Run(const WithContext<Held>& self, const nb::args& inputs, nb::handle out,
               SharedContext* context) {
  const CallScope scope;
  nb::list results;
  if (IsListOrTuple(out)) {
    results.extend(out);
  } else if (!out.is_none()) {
    results.append(out);
  }
  Invocation call(inputs, results, self.context_or(context));
  std::vector<Tensor> fresh;
  call.operands().Run([&](Context& used) {
    if (out.is_none()) {
      fresh = self.held.Run(used, call.inputs());
    } else {
      self.held.Run(used, call.inputs(), call.outputs());
    }
  });
  for (const Tensor& output : fresh) results.append(call.operands().ResultOf(output));
  return results.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
}

void Compile(Compiled* self, const Graph& graph, SharedContext* given, std::size_t cache_capacity,
             std::vector<std::string> skipped_passes) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): other threads may add nodes.
  const Graph copy = graph;
  const CompiledGraph compiled =
      (given != nullptr ? *given : DefaultContext(Device::Cpu())).Use([&](Context& context) {
        return CompiledGraph(context, copy, {cache_capacity, std::move(skipped_passes)});
      });
  new (self) Compiled{compiled, given != nullptr ? nb::find(given) : nb::none()};
}

void MakePlan(Planned* self, const Graph& graph, const nb::args& inputs,
              const std::vector<std::optional<TensorMeta>>& outputs, SharedContext* given,
              bool row_major_outputs) {
  const CallScope scope;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): other threads may add nodes.
  const Graph copy = graph;
  Invocation call(inputs, nb::list(), given);
  std::vector<TensorMeta> metas;
  for (const Tensor& input : call.inputs()) metas.push_back(input.meta());
  const GraphPlan plan = call.operands().Use([&](Context& context) {
    return GraphPlan(context, copy, metas, outputs, {.row_major_outputs = row_major_outputs});
  });
  new (self) Planned{plan, given != nullptr ? nb::find(given) : nb::none()};
}

Planned PlanFor(const Compiled& self, const nb::args& inputs, SharedContext* given) {
  const CallScope scope;
  std::vector<TensorMeta> metas;
  for (const nb::handle input : inputs) metas.push_back(MetaOf(input, "a graph's input"));
  given = self.context_or(given);
  SharedContext& shared =
      given != nullptr ? *given : DefaultContext(metas.empty() ? Device::Cpu() : metas[0].device);
  return {shared.Use([&](Context& context) { return self.held.PlanFor(context, metas); }),
          self.context};
}

std::vector<double> Time(const Planned& self, const nb::args& inputs, SharedContext* context) {
  const CallScope scope;
  Invocation call(inputs, nb::list(), self.context_or(context));
  std::vector<double> seconds;
  call.operands().Run([&](Context& used) { seconds = self.held.Time(used, call.inputs()); });
  return seconds;
}

}  // namespace

void BindCompiledGraph(nb::module_& module) {
  const std::vector<double> untimed;
  nb::class_<GraphStep>(module, "GraphStep", "One call of a GraphPlan.")
      .def_ro("op", &GraphStep::op)
      .def_ro("nodes", &GraphStep::nodes)
      .def_ro("problem", &GraphStep::problem)
      .def_ro("kernel", &GraphStep::kernel)
      .def_ro("bytes", &GraphStep::bytes);
  nb::class_<Planned>(module, "GraphPlan", "A graph that is compiled for inputs of one layout.")
      .def("__init__", MakePlan, "graph"_a, "inputs"_a,
           "outputs"_a = std::vector<std::optional<TensorMeta>>(), "context"_a = nb::none(),
           "row_major_outputs"_a = true,
           "Plans for tensors that lie as these do. `outputs` has a TensorMeta or None for each.")
      .def_prop_ro("outputs", [](const Planned& self) { return self.held.outputs(); })
      .def_prop_ro("steps", [](const Planned& self) { return self.held.steps(); })
      .def_prop_ro("workspace_bytes",
                   [](const Planned& self) { return self.held.workspace_bytes(); })
      .def("__call__", Run<GraphPlan>, "inputs"_a, "out"_a = nb::none(), "context"_a = nb::none())
      .def("time", Time, "inputs"_a, "context"_a = nb::none(),
           "Runs it, and gives each step's seconds.")
      .def(
          "describe",
          [](const Planned& self, const std::vector<double>& seconds) {
            return self.held.Describe(seconds);
          },
          "seconds"_a = untimed, "A line for each step, with the seconds that time gave, if any.")
      .def(
          "to_dot",
          [](const Planned& self, const std::vector<double>& seconds) {
            return self.held.ToDot(seconds);
          },
          "seconds"_a = untimed, "The same as a Graphviz graph.")
      .def("__str__", [](const Planned& self) { return self.held.Describe(); });
  nb::class_<Compiled>(module, "CompiledGraph",
                       "A graph that is planned for each new layout of its inputs.")
      .def("__init__", Compile, "graph"_a, nb::kw_only(), "context"_a = nb::none(),
           "cache_capacity"_a = GraphOptions().cache_capacity,
           "skipped_passes"_a = std::vector<std::string>())
      .def("__call__", Run<CompiledGraph>, "inputs"_a, "out"_a = nb::none(),
           "context"_a = nb::none(), "Gives the one output, or a tuple of them.")
      .def("plan", PlanFor, "inputs"_a, "context"_a = nb::none(),
           "The plan for these inputs, where a TensorMeta may stand for any.")
      .def_prop_ro("cached_plan_count",
                   [](const Compiled& self) { return self.held.cached_plan_count(); });
}

}  // namespace phi::python
