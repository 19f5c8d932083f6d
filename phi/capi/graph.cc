#include "phi/capi/boundary.h"

using namespace phi::capi;

// NOLINTBEGIN(readability-identifier-naming): C's conventions.
struct phi_graph {
  phi::Graph graph;
};

struct phi_compiled_graph {
  phi::CompiledGraph compiled;
};

struct phi_graph_plan {
  explicit phi_graph_plan(const phi::GraphPlan& given)
      : plan(given), listing(plan.Describe()), dot(plan.ToDot()) {
    for (const phi::TensorMeta& meta : plan.outputs()) outputs.push_back(ToC(meta));
  }

  phi::GraphPlan plan;
  std::string listing;
  std::string dot;
  std::vector<phi_tensor> outputs;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using Value = phi::Graph::Value;

std::string_view NameOf(const char* name) { return name != nullptr ? name : ""; }

template <class Make>
phi_status AddValue(phi_graph* graph, phi_value* value, const Make& make) {
  return Guarded([&] {
    NonNull(value, "value");
    *value = make(NonNull(graph, "graph")->graph).id;
  });
}

// Calls `run` with the operands, in the context's lists.
template <class Run>
phi_status WithOperands(phi_context* context, const phi_operands& given, const Run& run) {
  const phi_status status = Guarded([&] {
    const Operands outputs(context, {nullptr, 0, given.outputs, given.output_count});
    std::vector<phi::Tensor>& inputs = context->input_tensors;
    for (const phi_tensor& input :
         ItemsOf(given.inputs, given.input_count, phi::kMaxOperands, "inputs"))
      inputs.push_back(About("input", inputs.size(), [&] { return TensorOf(input); }));
    run(inputs, outputs.outputs());
  });
  if (context != nullptr) context->input_tensors.clear();
  return status;
}

}  // namespace

phi_status phi_graph_create(phi_graph** graph) {
  return Create(graph, [] { return phi::Graph(); });
}

void phi_graph_destroy(phi_graph* graph) { delete graph; }

phi_status phi_graph_input(phi_graph* graph, phi_dtype dtype, const std::int64_t* shape,
                           std::int32_t rank, const char* name, phi_value* value) {
  return AddValue(graph, value, [&](phi::Graph& held) {
    return held.Input(DTypeOf(dtype, "dtype"),
                      phi::Dims(ItemsOf(shape, rank, phi::kMaxRank, "shape")), NameOf(name));
  });
}

phi_status phi_graph_constant(phi_graph* graph, phi_context* context, const phi_tensor* constant,
                              phi_value* value) {
  return AddValue(graph, value, [&](phi::Graph& held) {
    return MetaOf(*NonNull(constant, "constant")).is_scalar()
               ? held.Number(ScalarOf(*constant))
               : held.Constant(ContextOf(context), TensorOf(*constant));
  });
}

phi_status phi_graph_call(phi_graph* graph, const char* op, const phi_value* inputs,
                          std::int32_t input_count, const phi_attribute* attributes,
                          std::int32_t attribute_count, const char* name, phi_value* outputs,
                          std::int32_t output_count) {
  return Guarded([&] {
    std::vector<Value> values;
    for (const phi_value input : ItemsOf(inputs, input_count, phi::kMaxOperands, "inputs"))
      values.push_back({input});
    const std::size_t wanted = ItemsOf(outputs, output_count, phi::kMaxOperands, "outputs").size();
    std::vector<phi::Attribute> converted;
    values = NonNull(graph, "graph")
                 ->graph.Call(NonNull(op, "op"), values,
                              AttributesOf(converted, attributes, attribute_count), NameOf(name));
    if (wanted > values.size()) phi::Reject(op, " has ", values.size(), " outputs, not ", wanted);
    std::ranges::transform(std::span(values).first(wanted), outputs, &Value::id);
  });
}

phi_status phi_graph_view(phi_graph* graph, std::int32_t view, phi_value x,
                          const std::int64_t* arguments, std::int32_t argument_count,
                          const char* name, phi_value* value) {
  return AddValue(graph, value, [&](phi::Graph& held) {
    const phi::Dims list(ItemsOf(arguments, argument_count, phi::kMaxRank, "arguments"));
    if (view == PHI_RESHAPE) return held.Reshape({x}, list, NameOf(name));
    if (view == PHI_TRANSPOSE) return held.Transpose({x}, list, NameOf(name));
    if (view == PHI_EXPAND) return held.Expand({x}, list, NameOf(name));
    if (view != PHI_SLICE) phi::Reject("'view' has the unknown code ", view);
    if (list.size() != 4 || list[0] != static_cast<int>(list[0]))
      phi::Reject("a slice takes an axis, a start, a stop and a step, got ", list);
    return held.Slice({x}, static_cast<int>(list[0]), list[1], list[2], list[3], NameOf(name));
  });
}

phi_status phi_graph_output(phi_graph* graph, phi_value value) {
  return Guarded([&] { NonNull(graph, "graph")->graph.Output({value}); });
}

phi_status phi_graph_compile(const phi_graph* graph, phi_context* context,
                             phi_compiled_graph** compiled) {
  return Create(compiled, [&] {
    return phi::CompiledGraph(ContextOf(context), NonNull(graph, "graph")->graph);
  });
}

void phi_compiled_graph_destroy(phi_compiled_graph* compiled) { delete compiled; }

phi_status phi_compiled_graph_run(const phi_compiled_graph* compiled, phi_context* context,
                                  phi_operands operands) {
  return WithOperands(
      context, operands, [&](phi::List<phi::Tensor> inputs, phi::List<phi::Tensor*> outputs) {
        NonNull(compiled, "compiled")->compiled.Run(ContextOf(context), inputs, outputs);
      });
}

phi_status phi_compiled_graph_plan(const phi_compiled_graph* compiled, phi_context* context,
                                   const phi_tensor* inputs, std::int32_t input_count,
                                   phi_graph_plan** plan) {
  return Create(plan, [&] {
    std::vector<phi::TensorMeta> metas;
    for (const phi_tensor& input : ItemsOf(inputs, input_count, phi::kMaxOperands, "inputs"))
      metas.push_back(About("input", metas.size(), [&] { return MetaOf(input); }));
    return NonNull(compiled, "compiled")->compiled.PlanFor(ContextOf(context), metas);
  });
}

void phi_graph_plan_destroy(phi_graph_plan* plan) { delete plan; }

phi_status phi_graph_plan_describe(const phi_graph_plan* plan, phi_graph_plan_info* info) {
  return Guarded([&] {
    NonNull(plan, "plan");
    *NonNull(info, "info") = {plan->outputs.data(), static_cast<std::int32_t>(plan->outputs.size()),
                              plan->plan.workspace_bytes(), plan->listing.c_str(),
                              plan->dot.c_str()};
  });
}

phi_status phi_graph_plan_run(const phi_graph_plan* plan, phi_context* context,
                              phi_operands operands, void* workspace, std::size_t workspace_bytes) {
  return WithOperands(
      context, operands, [&](phi::List<phi::Tensor> inputs, phi::List<phi::Tensor*> outputs) {
        NonNull(plan, "plan")
            ->plan.Run(
                ContextOf(context), inputs, outputs,
                {static_cast<std::byte*>(workspace), workspace != nullptr ? workspace_bytes : 0});
      });
}
