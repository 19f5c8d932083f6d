#include "phi/api/tuning_table.h"

#include <numeric>

#include "phi/api/plan.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/text.h"
#include "phi/dispatch/tuning/table_state.h"
#include "phi/kernels/register.h"

namespace phi::inline v1 {
namespace {

std::string KeyOf(const Problem& problem, const ContextOptions& options) {
  Signature signature{problem.op->name, problem.inputs, problem.attributes};
  // Like GPUs share their entries.
  for (TensorMeta& input : signature.inputs) input.device.index = 0;
  for (TensorMeta output : problem.outputs) {
    output.device.index = 0;
    signature.outputs.emplace_back(output);
  }
  std::string key = ToString(signature) + " |";
  if (!problem.device.is_cuda()) key += StrCat(" ", options.max_isa, " threads=", options.threads);
  return key + (options.strict ? " strict" : "") + (options.deterministic ? " deterministic" : "") +
         (options.allow_tf32 ? " tf32" : "");
}

// How many equal steps of whole sizes lead from one to the other.
std::int64_t StepsBetween(const Signature& first, const Signature& last) {
  if (first.op != last.op ||
      !std::ranges::equal(first.inputs, last.inputs, {}, &TensorMeta::rank, &TensorMeta::rank))
    Reject("the ends of a tuning range must be one op on inputs of the same ranks");
  std::int64_t steps = 0;
  for (std::size_t i = 0; i < first.inputs.size(); ++i) {
    if (!IsKnown(Validated(first.inputs[i]).shape) || !IsKnown(Validated(last.inputs[i]).shape))
      Reject("a tuning range needs every size");
    for (int dim = 0; dim < first.inputs[i].rank(); ++dim)
      steps = std::gcd(steps, last.inputs[i].shape[dim] - first.inputs[i].shape[dim]);
  }
  if (steps >= kMaxTuningRange)
    Reject("a tuning range holds at most ", kMaxTuningRange, " problems, got ", steps + 1);
  return steps;
}

}  // namespace

std::string EnvironmentOf(Device device) {
  return device.is_cuda() ? cuda::DescribeDevice(device.index) + ", " + DescribeGpuLibraries()
                          : "cpu";
}

std::optional<std::string> TuningTable::State::Find(const Problem& problem,
                                                    const ContextOptions& options) {
  const std::string environment = EnvironmentOf(problem.device);
  const std::scoped_lock lock(mutex);
  const auto section = entries.find(environment);
  if (section == entries.end()) return std::nullopt;
  const auto entry = section->second.find(KeyOf(problem, options));
  return entry == section->second.end() ? std::nullopt : std::optional(entry->second);
}

void TuningTable::State::Insert(const Problem& problem, const ContextOptions& options,
                                const std::string& kernel) {
  const std::string environment = EnvironmentOf(problem.device);
  const std::scoped_lock lock(mutex);
  entries[environment][KeyOf(problem, options)] = kernel;
}

TuningTable::TuningTable() : state_(std::make_unique<State>()) {}
TuningTable::~TuningTable() = default;

std::size_t TuningTable::size() const {
  const std::scoped_lock lock(state_->mutex);
  std::size_t count = 0;
  for (const auto& [environment, section] : state_->entries) count += section.size();
  return count;
}

void TuneRange(Context& context, const Signature& first, const Signature& last) {
  if (!context.options().tuning_table) Reject("TuneRange needs a context that has a tuning_table");
  const std::int64_t steps = StepsBetween(first, last);
  Signature signature = last;
  for (std::optional<TensorMeta>& output : signature.outputs) {
    if (output && !output->is_absent()) output.reset();
  }
  for (std::int64_t step = 0; step <= steps; ++step) {
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      TensorMeta meta = Validated(last.inputs[i]);
      if (!meta.is_tensor() || meta.shape == first.inputs[i].shape) continue;
      for (int dim = 0; dim < meta.rank(); ++dim)
        meta.shape[dim] -= (meta.shape[dim] - first.inputs[i].shape[dim]) / steps * step;
      signature.inputs[i] = DenseLike(meta);
    }
    Plan(context, signature).Tuned(context);
  }
}

}  // namespace phi::inline v1
