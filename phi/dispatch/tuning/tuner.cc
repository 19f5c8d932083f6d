#include "phi/dispatch/tuning/tuner.h"

#include <chrono>
#include <cstring>
#include <limits>

#include "phi/core/arithmetic.h"
#include "phi/core/cuda/cuda.h"
#include "phi/dispatch/selection.h"
#include "phi/dispatch/tuning/table_state.h"

namespace phi::inline v1 {
namespace {

// Operands that stay in a GPU's L2 would favour the wrong kernels, so runs rotate over this much.
constexpr std::int64_t kRotationBytes = std::int64_t{128} << 20;
constexpr std::int64_t kMaxOperandSets = 8;
// Kernels within this factor of the best get timed again.
constexpr double kContenderRatio = 1.25;
constexpr int kRounds = 3;

// Stand-ins for a problem's operands.
class ScratchOperands {
 public:
  ScratchOperands(const Problem& problem, Context& context) {
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      const TensorMeta& meta = problem.inputs[i];
      inputs_.push_back(meta.is_scalar()
                            ? &kScalar
                            : Allocate(meta, context, problem.op->inputs[i].needs_valid_values));
    }
    for (const TensorMeta& meta : problem.outputs) outputs_.push_back(Allocate(meta, context));
  }

  std::int64_t bytes() const { return bytes_; }
  void Run(const Kernel& kernel, Context& context, void* workspace) const {
    kernel.Run({context, inputs_, outputs_, workspace});
  }

 private:
  static constexpr Scalar kScalar = 1;

  void* Allocate(const TensorMeta& meta, Context& context, bool holds_zeros = false) {
    const ByteRange range = ByteRangeOf(meta);
    if (range.size() == 0) return nullptr;
    void* data = tensors_.emplace_back(context.Allocate(meta)).data();
    bytes_ += range.size();
    // This byte makes an ordinary number in every float format.
    const int pattern = holds_zeros ? 0 : meta.dtype == DType::kBool ? 1 : 0x2c;
    if (meta.device.is_cuda()) {
      cuda::Fill(Advance(data, range.begin), pattern, range.size(), context.stream());
    } else {
      std::memset(Advance(data, range.begin), pattern, range.size());
    }
    return data;
  }

  std::vector<Tensor> tensors_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::int64_t bytes_ = 0;
};

class Stopwatch {
 public:
  Stopwatch(const Problem& problem, Context& context, std::size_t workspace_bytes)
      : context_(context), on_gpu_(problem.device.is_cuda()) {
    const auto size = static_cast<std::int64_t>(workspace_bytes);
    if (size > 0)
      workspace_ = context.Allocate(
          {DType::kUInt8, {size + WorkspaceLayout::kAlignment - 1}, {}, problem.device});
    const std::int64_t bytes = sets_.emplace_back(problem, context).bytes();
    const std::int64_t count =
        on_gpu_ ? std::min(CeilDiv(kRotationBytes, bytes), kMaxOperandSets) : 1;
    while (std::ssize(sets_) < count) sets_.emplace_back(problem, context);
    if (on_gpu_) context.Synchronize();
  }

  // A kernel that fails to run takes for ever.
  double Seconds(const Kernel& kernel) {
    const Stream own = context_.stream();
    double seconds = std::numeric_limits<double>::infinity();
    try {
      seconds = on_gpu_ ? OnGpu(kernel) : OnCpu(kernel);
    } catch (const DeviceError&) {
    } catch (...) {
      context_.set_stream(own);
      throw;
    }
    context_.set_stream(own);
    return seconds;
  }

 private:
  void RunAll(const Kernel& kernel) {
    for (const ScratchOperands& set : sets_)
      set.Run(kernel, context_, AlignUp(workspace_.data(), WorkspaceLayout::kAlignment));
  }

  double OnGpu(const Kernel& kernel) {
    return cuda::Time([&](Stream stream) {
      context_.set_stream(stream);
      RunAll(kernel);
    });
  }

  double OnCpu(const Kernel& kernel) {
    const auto start = std::chrono::steady_clock::now();
    RunAll(kernel);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Context& context_;
  bool on_gpu_;
  Tensor workspace_;
  std::vector<ScratchOperands> sets_;
};

void TuneStep(Step& step, Context& context) {
  const std::vector<Choice> choices = AllChoices(step, context);
  if (choices.size() < 2) return;
  std::size_t workspace_bytes = 0;
  for (const Choice& choice : choices)
    workspace_bytes = std::max(workspace_bytes, choice.kernel->workspace_bytes());
  Stopwatch stopwatch(step.problem, context, workspace_bytes);
  stopwatch.Seconds(*choices.front().kernel);  // Faults the scratch memory in.

  std::vector<double> seconds(choices.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < kRounds; ++round) {
    const double cutoff = std::ranges::min(seconds) * kContenderRatio;
    for (std::size_t i = 0; i < choices.size(); ++i) {
      if (seconds[i] <= cutoff)
        seconds[i] = std::min(seconds[i], stopwatch.Seconds(*choices[i].kernel));
    }
  }
  step.choice = choices[std::ranges::min_element(seconds) - seconds.begin()];
  const ContextOptions& options = context.options();
  if (options.tuning_table && options.force_kernel.empty())
    TuningTable::State::Of(*options.tuning_table).Insert(step.problem, options, step.choice.name());
}

}  // namespace

void Tune(PlanState& plan, Context& context) {
  const cuda::DeviceGuard guard(plan.call.device);
  for (Step& step : plan.steps) {
    if (!step.is_cast && !step.choice.is_tuned) TuneStep(step, context);
  }
  plan.SumUpSteps();
}

std::shared_ptr<const PlanState> PlanForCall(Context& context, const Signature& signature,
                                             InPlace in_place) {
  auto plan = std::make_shared<PlanState>(BuildPlan(context, signature, in_place));
  // Timing waits for the device, which a stream that is being captured forbids.
  if (!context.options().tuning || IsCapturing(plan->call.device, context.stream())) return plan;
  try {
    Tune(*plan, context);
  } catch (const ResourceExhaustedError&) {
    plan->SumUpSteps();  // No room for scratch tensors: the choices made so far stand.
  }
  return plan;
}

}  // namespace phi::inline v1
