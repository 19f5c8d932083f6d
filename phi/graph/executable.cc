#include "phi/graph/executable.h"

#include <chrono>

#include "phi/core/arithmetic.h"
#include "phi/core/context_state.h"
#include "phi/core/overlap.h"
#include "phi/graph/program.h"

namespace phi::inline v1::graph {
namespace {

std::intptr_t DataAddress(const Tensor& tensor) {
  return reinterpret_cast<std::intptr_t>(tensor.data<const void>());
}

bool Overlaps(const Tensor& a, const Tensor& b) {
  return a.numel() > 0 && b.numel() > 0 &&
         Overlap(a.meta(), b.meta(), DataAddress(b) - DataAddress(a));
}

[[noreturn]] void RejectOperand(const std::string& what, const TensorMeta& given,
                                const TensorMeta& planned) {
  Reject(what, " was planned as ", planned, " on ", planned.device, ", got ", given, " on ",
         given.device);
}

// The memory of one run.
class Frame {
 public:
  Frame(const Executable& graph, Context& context, List<Tensor> inputs)
      : graph_(graph),
        context_(context),
        inputs_(inputs),
        outputs_(&StateOf(context).operand_lists) {
    StateOf(context).RequireServes(graph.device);
    if (inputs.size() != graph.inputs.size())
      Reject("the graph has ", graph.inputs.size(), " inputs, got ", inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!IsAsPlanned(inputs[i].meta(), graph.inputs[i]))
        RejectOperand(StrCat("input '", graph.input_names[i], "'"), inputs[i].meta(),
                      graph.inputs[i]);
    }
    outputs_.reserve(graph.outputs.size());
  }

  /// An undefined tensor asks for a new one.
  void AddOutput(const Tensor& given) {
    const std::size_t index = outputs_.size();
    const TensorMeta& planned = graph_.outputs[index];
    if (given.defined()) {
      if (!IsAsPlanned(given.meta(), planned))
        RejectOperand(StrCat("output ", index), given.meta(), planned);
      if (given.is_read_only()) Reject("output ", index, " is read-only");
    }
    outputs_.push_back(given.defined() ? given : context_.Allocate(planned));
  }

  /// A training step has hundreds of operands, so only those whose spans meet are compared.
  void RequireSeparateOutputs() const {
    struct Span {
      std::intptr_t begin;
      std::intptr_t end;
      const Tensor* tensor;
      /// Negative for an input.
      std::ptrdiff_t output;
    };
    std::pmr::vector<Span> spans(&StateOf(context_).operand_lists);
    spans.reserve(inputs_.size() + outputs_.size());
    const auto add = [&](const Tensor& tensor, std::ptrdiff_t output) {
      const ByteRange range = ByteRangeOf(tensor.meta());
      spans.push_back(
          {DataAddress(tensor) + range.begin, DataAddress(tensor) + range.end, &tensor, output});
    };
    for (const Tensor& input : inputs_) add(input, -1);
    for (std::ptrdiff_t i = 0; i < std::ssize(outputs_); ++i) add(outputs_[i], i);
    std::ranges::sort(spans, {}, &Span::begin);
    for (auto a = spans.begin(); a != spans.end(); ++a) {
      for (auto b = a + 1; b != spans.end() && b->begin < a->end; ++b) {
        const std::ptrdiff_t output = std::max(a->output, b->output);
        if (output >= 0 && Overlaps(*a->tensor, *b->tensor))
          Reject("output ", output, " overlaps another operand");
      }
    }
  }

  void SetWorkspace(std::span<std::byte> given) {
    const std::size_t bytes = graph_.workspace_bytes;
    if (given.data() == nullptr) {
      if (bytes > 0)
        scratch_ = StateOf(context_).workspaces.Get(bytes, graph_.device, context_.stream());
    } else if (given.size() < bytes) {
      Reject("the workspace has ", given.size(), " bytes, but the plan needs ", bytes);
    } else if (OverlapsAnOperand(
                   {given.data(), {DType::kUInt8, {static_cast<std::int64_t>(bytes)}}})) {
      Reject("the workspace overlaps an operand");
    }
    arena_ = AlignUp(scratch_ ? scratch_.get() : given.data(), WorkspaceLayout::kAlignment);
  }

  void Run(const Launch& launch, Context& context) const {
    std::pmr::vector<void*> operands(&StateOf(context).operand_lists);
    operands.reserve(launch.inputs.size() + launch.outputs.size());
    for (const Place& place : launch.inputs) operands.push_back(AddressOf(place));
    for (const Place& place : launch.outputs) operands.push_back(AddressOf(place));
    AboutNodes(launch.nodes, [&] {
      RunChecked(*launch.plan, context, operands, AddressOf(graph_.buffers[launch.workspace]));
    });
  }

  const Tensor& output(std::size_t index) const { return outputs_[index]; }

 private:
  bool OverlapsAnOperand(const Tensor& tensor) const {
    const auto overlaps = [&](const Tensor& other) { return Overlaps(tensor, other); };
    return std::ranges::any_of(inputs_, overlaps) || std::ranges::any_of(outputs_, overlaps);
  }

  std::byte* AddressOf(const Buffer& buffer) const {
    if (!buffer.host) return arena_ + buffer.offset;
    return AlignUp(outputs_[*buffer.host].data(), WorkspaceLayout::kAlignment) + buffer.offset;
  }

  const void* BaseOf(const Place& place) const {
    switch (place.base) {
      case Place::Base::kInput:
        return inputs_[place.index].data<const void>();
      case Place::Base::kOutput:
        return outputs_[place.index].data();
      case Place::Base::kBuffer:
        return AddressOf(graph_.buffers[place.index]);
      case Place::Base::kConstant:
        return graph_.constants[place.index].elements.data<const void>();
      case Place::Base::kNumber:
        return &graph_.numbers[place.index];
      case Place::Base::kNone:
        break;
    }
    return nullptr;
  }

  void* AddressOf(const Place& place) const {
    return Advance(const_cast<void*>(BaseOf(place)), place.offset);
  }

  const Executable& graph_;
  Context& context_;
  List<Tensor> inputs_;
  std::pmr::vector<Tensor> outputs_;
  std::shared_ptr<void> scratch_;
  std::byte* arena_ = nullptr;
};

// A step is timed where it stands in a whole run, so its operands are as warm as they will be.
double TimeLaunch(const Frame& frame, const Launch& launch, Context& context) {
  const auto start = std::chrono::steady_clock::now();
  frame.Run(launch, context);
  if (!launch.plan->call.device.is_cuda())
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  context.Synchronize();
  Context timer(context.options());
  return cuda::Time([&](Stream stream) {
    timer.set_stream(stream);
    frame.Run(launch, timer);
  });
}

}  // namespace

void Executable::Run(Context& context, List<Tensor> given_inputs, List<Tensor*> given_outputs,
                     std::span<std::byte> workspace) const {
  Frame frame(*this, context, given_inputs);
  if (given_outputs.size() != outputs.size())
    Reject("the graph has ", outputs.size(), " outputs, got ", given_outputs.size());
  const cuda::DeviceGuard guard(device);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (given_outputs[i] == nullptr) Reject("output ", i, " is null; a graph leaves no output out");
    if (std::ranges::count(given_outputs.first(i), given_outputs[i]) > 0)
      Reject("output ", i, " is the same tensor as an earlier output");
    frame.AddOutput(*given_outputs[i]);
  }
  frame.RequireSeparateOutputs();
  frame.SetWorkspace(workspace);
  if (IsCapturing(device, context.stream())) {
    cuda::CaptureBranches(context.stream(), waits,
                          [&](int step) { frame.Run(launches[step], context); });
  } else {
    for (const Launch& launch : launches) frame.Run(launch, context);
  }
  // The caller sees a new output only once the whole run has succeeded.
  for (std::size_t i = 0; i < outputs.size(); ++i) *given_outputs[i] = frame.output(i);
}

std::vector<double> Executable::Time(Context& context, List<Tensor> given_inputs) const {
  Frame frame(*this, context, given_inputs);
  const cuda::DeviceGuard guard(device);
  for (std::size_t i = 0; i < outputs.size(); ++i) frame.AddOutput({});
  frame.SetWorkspace({});
  const int rounds = device.is_cuda() ? 1 : 9;
  std::vector<std::vector<double>> samples(launches.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < launches.size(); ++i)
      samples[i].push_back(TimeLaunch(frame, launches[i], context));
  }
  std::vector<double> medians;
  for (std::vector<double>& each : samples) {
    std::ranges::sort(each);
    medians.push_back(each[rounds / 2]);
  }
  return medians;
}

}  // namespace phi::inline v1::graph
