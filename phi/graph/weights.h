// A graph's constant tensor, which is held once: as it was given, or as a kernel packed it.
// Internal.
#pragma once

#include <mutex>

#include "phi/core/workspace_pool.h"
#include "phi/dispatch/packed_forms.h"

namespace phi::inline v1::graph {

/// Safe to share between threads.
class Weights {
 public:
  /// `id` is the same for equal elements, or 0 if nothing compares them.
  explicit Weights(const Tensor& elements, std::uint64_t id = 0);

  const TensorMeta& meta() const { return meta_; }
  std::uint64_t id() const { return id_; }

  /// They are unpacked if nothing holds them.
  std::shared_ptr<const Tensor> Elements(Context& context);

  /// Has `plan` pack its input `input`. Returns what a run must give there, which may be nothing.
  std::shared_ptr<const Tensor> PackInto(std::shared_ptr<const PlanState>& plan, Context& context,
                                         int input, WorkspacePool& scratch);

 private:
  std::shared_ptr<const void> Borrow(WorkspacePool& scratch);

  TensorMeta meta_;
  std::uint64_t id_;
  PackedForms forms_{{}, PackedForms::kTrusted};
  std::mutex mutex_;
  /// One of these two is set.
  std::shared_ptr<const Tensor> given_;
  Unpacker unpack_;
  std::weak_ptr<const Tensor> elements_;
};

}  // namespace phi::inline v1::graph
