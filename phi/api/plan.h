#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "phi/api/signature.h"
#include "phi/core/context.h"
#include "phi/core/registry.h"

namespace phi::inline v1 {

struct PlanState;

/// Everything about a call that does not depend on its data. It is immutable, can be shared between
/// threads, and outlives the context whose options it was made with. The context of a run gives
/// only its stream, allocator, threads to run on and trace.
class PHI_API Plan {
 public:
  /// Selects kernels by their priorities and estimates. It allocates no tensor and runs nothing.
  Plan(Context& context, const Signature& signature);
  /// A move copies too, so no plan is ever empty.
  Plan(const Plan&) = default;
  Plan& operator=(const Plan&) = default;

  const Signature& signature() const;
  /// One for each of the op's outputs; those left out are absent.
  const std::vector<TensorMeta>& outputs() const;
  /// "candidate" or "candidate:variant", joined by " + " if several kernels share the work.
  const std::string& kernel() const;
  /// Enough for a workspace at any address.
  std::size_t workspace_bytes() const;

  /// Takes operands as Call does, with the layouts that were planned. Without a `workspace`, which
  /// lies on the operands' device and apart from them, the context's is used.
  void Run(Context& context, List<Input> inputs, List<Tensor*> outputs,
           std::span<std::byte> workspace = {}) const;

  /// The plan with the kernels that time fastest, on scratch tensors from `context`.
  Plan Tuned(Context& context) const;

  /// The plan with a copy of `value`, the input of this name, in the order that its kernel likes
  /// best. Runs still take that input, and the caller promises that its elements are the same.
  /// If `value` is PackedWeights, plans share their copies, and no run has to pack.
  Plan Packed(Context& context, std::string_view input, const Tensor& value) const;

 private:
  explicit Plan(std::shared_ptr<const PlanState> state) : state_(std::move(state)) {}

  std::shared_ptr<const PlanState> state_;
};

/// The outputs of a call, without selecting a kernel. Shapes may hold kUnknownDim.
PHI_API std::vector<TensorMeta> InferMeta(const Signature& signature,
                                          const ContextOptions& options = {});

/// What became of one candidate.
struct Verdict {
  std::string candidate;
  Backend backend;
  /// The outputs that it was asked for. A convolution selects a kernel for each gradient.
  std::string outputs;
  bool accepted = false;
  bool chosen = false;
  /// Why it declined, was passed over or was chosen.
  std::string reason = {};
  /// What it offers, as `force_kernel` takes them: the best, or with tuning on all that are timed.
  std::vector<std::string> kernels = {};
  Estimate estimate = {};
};

/// Every candidate that a call weighs, in order.
PHI_API std::vector<Verdict> Explain(Context& context, const Signature& signature);

}  // namespace phi::inline v1
