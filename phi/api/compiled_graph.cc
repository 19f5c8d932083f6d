#include "phi/api/compiled_graph.h"

#include <list>
#include <mutex>

#include "phi/graph/compile.h"
#include "phi/graph/listing.h"
#include "phi/graph/passes/passes.h"

namespace phi::inline v1 {

std::vector<std::string> GraphPasses() {
  std::vector<std::string> names(graph::kPasses.size());
  std::ranges::transform(graph::kPasses, names.begin(), &graph::Pass::name);
  return names;
}

GraphPlan::GraphPlan(Context& context, const Graph& graph, List<TensorMeta> inputs,
                     List<std::optional<TensorMeta>> outputs, const GraphOptions& options)
    : executable_(graph::Compile(context, *graph.program_, inputs, outputs, options)) {}

const std::vector<TensorMeta>& GraphPlan::inputs() const { return executable_->inputs; }
const std::vector<TensorMeta>& GraphPlan::outputs() const { return executable_->outputs; }
const std::vector<GraphStep>& GraphPlan::steps() const { return executable_->steps; }
std::size_t GraphPlan::workspace_bytes() const { return executable_->workspace_bytes; }
std::size_t GraphPlan::own_bytes() const { return executable_->own_bytes; }

void GraphPlan::Run(Context& context, List<Tensor> inputs, List<Tensor*> outputs,
                    std::span<std::byte> workspace) const {
  executable_->Run(context, inputs, outputs, workspace);
  // A CUDA graph reads the weights for as long as it lives.
  if (const Device device = executable_->device; IsCapturing(device, context.stream()))
    KeepUntilDone(device, context.stream(), executable_);
}

std::vector<Tensor> GraphPlan::Run(Context& context, List<Tensor> inputs) const {
  std::vector<Tensor> results(outputs().size());
  std::vector<Tensor*> pointers(results.size());
  std::ranges::transform(results, pointers.begin(), [](Tensor& result) { return &result; });
  Run(context, inputs, pointers);
  return results;
}

std::vector<double> GraphPlan::Time(Context& context, List<Tensor> inputs) const {
  return executable_->Time(context, inputs);
}

std::string GraphPlan::Describe(List<double> seconds) const {
  return graph::Describe(*executable_, seconds);
}

std::string GraphPlan::ToDot(List<double> seconds) const {
  return graph::ToDot(*executable_, seconds);
}

class [[gnu::visibility("hidden")]] CompiledGraph::State {
 public:
  State(ContextOptions settings, const Graph& graph, GraphOptions options)
      : settings_(std::move(settings)), graph_(graph), options_(std::move(options)) {
    graph::CheckOptions(options_);
    // These are the run's, and may die with the context that gave them.
    settings_.allocator = nullptr;
    settings_.parallel_for = nullptr;
    settings_.trace = nullptr;
  }

  template <class Operand, class MetaOf>
  GraphPlan PlanFor(Context & context, List<Operand> inputs, const MetaOf& meta_of,
                    List<Tensor*> outputs) {
    const auto given = [&](std::size_t i) {
      return i < outputs.size() && outputs[i] != nullptr && outputs[i]->defined()
                 ? &outputs[i]->meta()
                 : nullptr;
    };
    const auto serves = [&](const GraphPlan& plan) {
      for (std::size_t i = 0; i < plan.outputs().size(); ++i) {
        const TensorMeta& planned = plan.outputs()[i];
        if (given(i) == nullptr && !options_.row_major_outputs) continue;
        const TensorMeta usual{planned.dtype, planned.shape, {}, planned.device};
        if (!graph::IsAsPlanned(given(i) != nullptr ? *given(i) : usual, planned)) return false;
      }
      return std::ranges::equal(inputs, plan.inputs(), graph::IsAsPlanned, meta_of);
    };
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = std::ranges::find_if(plans_, serves); found != plans_.end()) {
        plans_.splice(plans_.begin(), plans_, found);
        return plans_.front();
      }
    }
    std::vector<TensorMeta> metas(inputs.size());
    std::ranges::transform(inputs, metas.begin(), meta_of);
    std::vector<std::optional<TensorMeta>> requests(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (given(i) != nullptr) requests[i] = *given(i);
    }
    Context planner(graph::Borrowing(settings_, context));
    return Keep(GraphPlan(planner, graph_, metas, requests, options_));
  }

  std::size_t size() {
    const std::scoped_lock lock(mutex_);
    return plans_.size();
  }

 private:
  GraphPlan Keep(const GraphPlan& plan) {
    const std::scoped_lock lock(mutex_);
    plans_.push_front(plan);
    if (plans_.size() > options_.cache_capacity) {
      // Its kernels may still be queued, on any stream.
      if (const Device device = plans_.back().outputs().front().device; device.is_cuda())
        KeepUntilDone(device, std::nullopt, std::make_shared<GraphPlan>(plans_.back()));
      plans_.pop_back();
    }
    return plan;
  }

  ContextOptions settings_;
  Graph graph_;
  GraphOptions options_;
  std::mutex mutex_;
  std::list<GraphPlan> plans_;  // Most recently used first.
};

CompiledGraph::CompiledGraph(Context& context, const Graph& graph, GraphOptions options)
    : state_(std::make_shared<State>(context.options(), graph, std::move(options))) {}

GraphPlan CompiledGraph::PlanFor(Context& context, List<TensorMeta> inputs) const {
  return state_->PlanFor(context, inputs, std::identity(), {});
}

void CompiledGraph::Run(Context& context, List<Tensor> inputs, List<Tensor*> outputs) const {
  state_->PlanFor(context, inputs, &Tensor::meta, outputs).Run(context, inputs, outputs);
}

std::vector<Tensor> CompiledGraph::Run(Context& context, List<Tensor> inputs) const {
  return state_->PlanFor(context, inputs, &Tensor::meta, {}).Run(context, inputs);
}

std::size_t CompiledGraph::cached_plan_count() const { return state_->size(); }

}  // namespace phi::inline v1
