#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "phi/api/graph.h"

namespace phi::inline v1 {

namespace graph {
struct Executable;
}

struct GraphOptions {
  /// How many sets of input shapes a CompiledGraph keeps its plans for.
  std::size_t cache_capacity = 16;
  /// Names from GraphPasses that are not to run, for finding a fault or measuring a pass.
  std::vector<std::string> skipped_passes = {};
  /// If false, an output that the caller does not lay out is packed in the order in which its
  /// kernel writes it. That suits what only another graph will read.
  bool row_major_outputs = true;
};

/// The optional passes, in the order in which they run.
PHI_API std::vector<std::string> GraphPasses();

/// One call of a GraphPlan.
struct GraphStep {
  std::string op;
  /// The names of the nodes that it computes. A copy between layouts has none.
  std::vector<std::string> nodes;
  std::string problem;
  std::string kernel;
  /// Its outputs' and its scratch's.
  std::size_t bytes = 0;
};

/// A graph that is compiled for inputs of one layout. As a Plan, it is immutable, can be shared
/// between threads, and outlives its context and its graph.
class PHI_API GraphPlan {
 public:
  /// Runs the passes, selects kernels, and folds and packs the weights, under the context's
  /// options. Outputs that are not listed are row-major, by default.
  GraphPlan(Context& context, const Graph& graph, List<TensorMeta> inputs,
            List<std::optional<TensorMeta>> outputs = {}, const GraphOptions& options = {});
  /// A move copies too, so no plan is ever empty.
  GraphPlan(const GraphPlan&) = default;
  GraphPlan& operator=(const GraphPlan&) = default;

  const std::vector<TensorMeta>& inputs() const;
  const std::vector<TensorMeta>& outputs() const;
  const std::vector<GraphStep>& steps() const;
  /// The arena of all the intermediates and scratch, at any address.
  std::size_t workspace_bytes() const;
  /// For bounding a cache: about the memory of its steps, and of the constants that it was the
  /// first to compute.
  std::size_t own_bytes() const;

  /// A defined output is written, and an undefined one is allocated. No output may overlap another
  /// operand. Without a `workspace`, the context's is used.
  void Run(Context& context, List<Tensor> inputs, List<Tensor*> outputs,
           std::span<std::byte> workspace = {}) const;
  /// Allocates all the outputs.
  std::vector<Tensor> Run(Context& context, List<Tensor> inputs) const;

  /// Runs it several times, and gives each step's seconds.
  std::vector<double> Time(Context& context, List<Tensor> inputs) const;
  /// A line for each step, with the `seconds` that Time gave, if any.
  std::string Describe(List<double> seconds = {}) const;
  /// The same as a Graphviz graph.
  std::string ToDot(List<double> seconds = {}) const;

 private:
  std::shared_ptr<const graph::Executable> executable_;
};

/// A graph that is planned for each new layout of its inputs. It can be shared between threads.
class PHI_API CompiledGraph {
 public:
  /// It keeps a copy of the graph, and of the context's options. The context of a run gives only
  /// its GPU, stream, allocator, threads to run on and trace.
  CompiledGraph(Context& context, const Graph& graph, GraphOptions options = {});
  CompiledGraph(const CompiledGraph&) = default;
  CompiledGraph& operator=(const CompiledGraph&) = default;

  /// The plan for these inputs, from the cache if it is there.
  GraphPlan PlanFor(Context& context, List<TensorMeta> inputs) const;

  /// As GraphPlan::Run. It allocates nothing if the layouts are planned and the outputs are
  /// defined.
  void Run(Context& context, List<Tensor> inputs, List<Tensor*> outputs) const;
  /// Allocates all the outputs.
  std::vector<Tensor> Run(Context& context, List<Tensor> inputs) const;

  std::size_t cached_plan_count() const;

 private:
  class State;

  std::shared_ptr<State> state_;
};

}  // namespace phi::inline v1
