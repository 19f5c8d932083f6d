// What a context holds. Internal.
#pragma once

#include <memory>
#include <memory_resource>

#include "phi/core/context.h"
#include "phi/core/memory.h"
#include "phi/core/plan_cache.h"
#include "phi/core/thread_pool.h"
#include "phi/core/workspace_pool.h"

namespace phi::inline v1 {

struct [[gnu::visibility("hidden")]] Context::State {
  explicit State(ContextOptions given);

  static State& Of(Context & context) { return *context.state_; }

  /// Makes `tensor` a view without checking `meta` again.
  static void Adopt(Tensor & tensor, void* data, const TensorMeta& meta,
                    std::shared_ptr<void> owner) {
    tensor.meta_ = meta;
    tensor.data_ = data;
    tensor.owner_ = std::move(owner);
  }

  static const std::shared_ptr<void>& OwnerOf(const Tensor& tensor) { return tensor.owner_; }

  /// Throws unless tensors on `device` can be used with this context.
  void RequireServes(Device device) const;

  /// Started on first use, and again in a forked child.
  ThreadPool& Threads();

  bool shares_threads;
  ContextOptions options;
  PlanCache plans;
  WorkspacePool workspaces;
  std::shared_ptr<ThreadPool> thread_pool;
  /// For a call's lists of operands. It keeps what it is given back, so a warm call allocates none.
  std::pmr::unsynchronized_pool_resource operand_lists{{.largest_required_pool_block = 1 << 20}};
};

inline Context::State& StateOf(Context& context) { return Context::State::Of(context); }

}  // namespace phi::inline v1
