// What a plan holds, and how it is made and run. Internal.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "phi/api/plan.h"
#include "phi/core/kernel.h"
#include "phi/dispatch/resolve.h"

namespace phi::inline v1 {

struct Choice {
  std::string candidate;
  std::shared_ptr<const Kernel> kernel;
  bool is_tuned = false;
  /// Another that is expected to be faster once the weights are packed, or null.
  std::shared_ptr<const Choice> if_packed = nullptr;

  std::string name() const {
    const std::string variant = kernel->variant();
    return variant.empty() ? candidate : candidate + ":" + variant;
  }
};

/// One kernel launch.
struct Step {
  Problem problem;
  std::vector<int> input_slots;
  std::vector<int> output_slots;
  bool is_cast = false;
  Choice choice = {};
  /// Its kernel's scratch passes the workspace limit, so each run allocates it.
  bool allocates_workspace = false;
};

struct Temporary {
  TensorMeta meta;
  std::int64_t offset = 0;
  /// If it is a cast of packed weights, it was made once and is not in the workspace.
  std::shared_ptr<const void> constant = nullptr;
};

/// An output that the caller gives, and another operand that it must not overlap.
struct Separation {
  int output_slot;
  int other_slot;
  ByteRange output;
  ByteRange other;
  bool may_coincide;
};

struct PlanState : std::enable_shared_from_this<PlanState> {
  PlanState(Signature given, ResolvedCall resolved)
      : request(std::make_shared<std::pair<Signature, ResolvedCall>>(std::move(given),
                                                                     std::move(resolved))) {}

  /// Most of its bytes, which the packed copies share. A graph has one for each layer.
  std::shared_ptr<const std::pair<Signature, ResolvedCall>> request;
  const Signature& signature = request->first;
  const ResolvedCall& call = request->second;
  std::vector<Step> steps = {};
  std::vector<Temporary> temporaries = {};
  std::vector<Separation> separations = {};
  std::vector<std::int64_t> output_bytes = {};
  /// For each input that is packed, the id of its FormCache.
  std::map<int, std::uint64_t> packed_inputs = {};
  /// Temporaries that would pass the workspace limit are allocated as tensors instead.
  bool allocates_temporaries = false;
  /// The part of the workspace before the kernels' own.
  std::size_t temporary_bytes = 0;
  std::size_t workspace_bytes = 0;
  std::string problem = {};
  std::string kernel = {};

  // A slot names a pointer of a run: an input, an output, a zero, or a temporary that holds a cast.
  int first_output_slot() const { return static_cast<int>(call.inputs.size()); }
  int zero_slot() const { return first_output_slot() + static_cast<int>(call.outputs.size()); }
  int first_temporary_slot() const { return zero_slot() + 1; }

  /// Gives an offset to each temporary that is not constant, and returns their bytes.
  std::size_t LayOutTemporaries();
  /// Sizes the workspace and names the kernels. Call it after any step's kernel changes.
  void SumUpSteps();
};

/// Whether a run may give an output the memory of an input. Some kernels keep scratch for that.
enum class InPlace : std::uint8_t { kAllowed, kNever };

/// A plan whose steps have no kernels yet.
PlanState OutlinePlan(const Signature& signature, const ContextOptions& options);
PlanState BuildPlan(Context& context, const Signature& signature,
                    InPlace in_place = InPlace::kAllowed);

/// The operands are known to match the plan.
void RunPlan(const PlanState& plan, Context& context, List<Input> inputs, List<Tensor*> outputs,
             std::byte* workspace);
/// The same for the addresses of its inputs and then its outputs, which are known to lie apart.
void RunChecked(const PlanState& plan, Context& context, std::span<void* const> operands,
                std::byte* workspace);

}  // namespace phi::inline v1
