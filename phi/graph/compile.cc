#include "phi/graph/compile.h"

#include "phi/core/context_state.h"
#include "phi/core/overlap.h"
#include "phi/dispatch/tuning/tuner.h"
#include "phi/graph/arena.h"
#include "phi/graph/batching.h"
#include "phi/graph/layout.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/precedence.h"

namespace phi::inline v1::graph {
namespace {

void SetInputs(Executable& graph, const Program& program, List<TensorMeta> inputs) {
  if (!inputs.empty()) graph.device = inputs.front().device;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    graph.input_names.push_back(program.inputs()[i].name);
    graph.inputs.push_back(Validated(inputs[i]));
    if (inputs[i].device != graph.device) {
      Reject("input '", graph.input_names[i], "' is on ", inputs[i].device, ", but '",
             graph.input_names[0], "' is on ", graph.device);
    }
  }
}

void SetOutputs(Executable& graph, const Program& program, List<std::optional<TensorMeta>> requests,
                bool are_row_major) {
  const std::vector<ValueId>& outputs = program.sink().inputs;
  if (requests.size() > outputs.size())
    Reject("the graph has ", outputs.size(), " outputs, got ", requests.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const TensorMeta usual{program.dtype(outputs[i]), program.shape(outputs[i]), {}, graph.device};
    const bool is_given = i < requests.size() && requests[i];
    if (!is_given && !are_row_major) {
      graph.outputs.push_back(usual);
      continue;
    }
    const TensorMeta meta = is_given ? *requests[i] : usual;
    if (!meta.is_tensor() || meta.dtype != usual.dtype || meta.shape != usual.shape ||
        meta.device != usual.device)
      Reject("output ", i, " must be ", usual, " on ", usual.device, ", got ", meta, " on ",
             meta.device);
    if (OverlapsItself(graph.outputs.emplace_back(Validated(meta))))
      Reject("output ", i, " overlaps itself: ", meta);
  }
}

Signature TakeSignature(Launch& launch) {
  Signature signature{launch.op, {}, std::exchange(launch.attributes, {})};
  for (const Place& input : launch.inputs) signature.inputs.push_back(input.meta);
  for (const Place& output : launch.outputs) signature.outputs.emplace_back(output.meta);
  return signature;
}

void SelectKernels(Executable& graph, Context& context) {
  // A network repeats its blocks, so each problem is planned once.
  std::map<std::string, std::shared_ptr<const PlanState>> plans;
  PackingMemory memory(context);
  for (Launch& launch : graph.launches) {
    AboutNodes(launch.nodes, [&] {
      const Signature signature = TakeSignature(launch);
      auto& plan = plans[ToString(signature)];
      if (!plan)
        plan =
            WithProblemInErrors([&]() -> const Signature& { return signature; },
                                [&] { return PlanForCall(context, signature, InPlace::kNever); });
      launch.plan = plan;
      for (int i = 0; i < std::ssize(launch.inputs); ++i) {
        if (launch.inputs[i].base != Place::Base::kConstant) continue;
        HeldConstant& held = graph.constants[launch.inputs[i].index];
        if (Tensor elements = held.weights->PackInto(launch.plan, context, i, memory);
            elements.defined())
          held.elements = std::move(elements);
      }
    });
    launch.workspace = static_cast<int>(graph.buffers.size());
    graph.buffers.push_back({static_cast<std::int64_t>(launch.plan->workspace_bytes)});
    GraphStep& step =
        graph.steps.emplace_back(GraphStep{launch.op, launch.nodes, launch.plan->problem,
                                           launch.plan->kernel, launch.plan->workspace_bytes});
    for (const Place& output : launch.outputs) {
      if (output.meta.is_tensor())
        step.bytes += NumElements(output.meta.shape) * SizeOf(output.meta.dtype);
    }
  }
}

std::size_t OwnBytes(const Executable& graph) {
  constexpr std::size_t kStepBytes = 10 << 10;
  std::map<const Weights*, std::int64_t> reads;
  std::size_t bytes = graph.launches.size() * kStepBytes;
  for (const HeldConstant& constant : graph.constants) {
    if (++reads[constant.weights.get()] == constant.weights.use_count())
      bytes += ByteRangeOf(constant.weights->meta()).size();
  }
  return bytes;
}

}  // namespace

void CheckOptions(const GraphOptions& options) {
  if (options.cache_capacity == 0) Reject("cache_capacity must be at least 1");
  const std::vector<std::string> passes = GraphPasses();
  for (const std::string& name : options.skipped_passes) {
    if (std::ranges::count(passes, name) == 0)
      Reject("there is no pass '", name, "' to skip (there are ", Join(passes), ")",
             Suggestion(name, passes));
  }
}

ContextOptions Borrowing(ContextOptions settings, Context& lender) {
  settings.allocator = lender.options().allocator;
  settings.cuda_device = lender.options().cuda_device;
  settings.stream = lender.stream();
  settings.parallel_for = std::bind_front(&Context::RunTasks, &lender);
  return settings;
}

std::shared_ptr<const Executable> Compile(Context& context, Program program,
                                          List<TensorMeta> inputs,
                                          List<std::optional<TensorMeta>> outputs,
                                          const GraphOptions& options) {
  CheckOptions(options);
  program.Specialize(inputs);
  auto graph = std::make_shared<Executable>();
  SetInputs(*graph, program, inputs);
  SetOutputs(*graph, program, outputs, options.row_major_outputs);
  StateOf(context).RequireServes(graph->device);
  if (IsCapturing(graph->device, context.stream()))
    Reject(
        "a graph cannot be planned while its stream is captured; run or plan these shapes first");

  // The casts of mixed precision become nodes.
  ContextOptions settings = Borrowing(context.options(), context);
  settings.mixed_precision = {};
  Context planner(settings);
  Evaluator evaluator(context);
  const PassContext given{evaluator, context.options().mixed_precision, graph->device, planner};
  for (const Pass& pass : kPasses) {
    if (std::ranges::count(options.skipped_passes, pass.name) == 0) pass.run(program, given);
  }
  ChooseLayouts(program, planner, evaluator, *graph);
  if (graph->device.is_cuda()) BatchSmallSteps(*graph);
  SelectKernels(*graph, planner);
  LayOutArena(*graph, FindPrecedence(*graph));
  graph->own_bytes = OwnBytes(*graph);
  return graph;
}

}  // namespace phi::inline v1::graph
