// A compiled graph: plans, and where each finds its operands. Internal.
#pragma once

#include "phi/api/compiled_graph.h"
#include "phi/graph/weights.h"

namespace phi::inline v1::graph {

/// Where an operand lies.
struct Place {
  enum class Base : std::uint8_t { kNone, kInput, kOutput, kBuffer, kConstant, kNumber };

  bool operator==(const Place& other) const {
    return base == other.base && index == other.index && offset == other.offset &&
           SameLayout(meta, other.meta);
  }

  TensorMeta meta = TensorMeta::Absent();
  Base base = Base::kNone;
  int index = 0;
  /// In bytes.
  std::int64_t offset = 0;
};

struct Launch {
  std::string op;
  /// Until its plan has them.
  AttributeMap attributes;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::vector<std::string> nodes = {};
  std::shared_ptr<const PlanState> plan = nullptr;
  /// The buffer that is its scratch.
  int workspace = 0;
};

/// A part of the arena, or of an output that has yet to be written.
struct Buffer {
  std::int64_t bytes;
  /// From the first aligned address of either.
  std::int64_t offset = 0;
  /// The output.
  std::optional<int> host = {};
};

struct HeldConstant {
  std::shared_ptr<Weights> weights;
  /// Undefined unless a launch reads them.
  Tensor elements = {};
};

struct Executable {
  void Run(Context& context, List<Tensor> given_inputs, List<Tensor*> given_outputs,
           std::span<std::byte> workspace) const;
  std::vector<double> Time(Context& context, List<Tensor> given_inputs) const;

  Device device;
  std::vector<std::string> input_names;
  std::vector<TensorMeta> inputs;
  std::vector<TensorMeta> outputs;
  std::vector<Launch> launches;
  /// For each launch, and then for the end of a run, the launches that it waits for directly.
  std::vector<std::vector<int>> waits;
  std::vector<Buffer> buffers;
  std::vector<HeldConstant> constants;
  std::vector<Scalar> numbers;
  std::size_t workspace_bytes = 0;
  std::size_t own_bytes = 0;
  /// The launches, as the caller sees them.
  std::vector<GraphStep> steps;
};

inline bool IsAsPlanned(const TensorMeta& given, const TensorMeta& planned) {
  return given.is_tensor() && given.dtype == planned.dtype && given.device == planned.device &&
         SameLayout(given, planned);
}

}  // namespace phi::inline v1::graph
