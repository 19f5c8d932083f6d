// What a context holds. Internal.
#pragma once

#include <map>
#include <memory>
#include <typeindex>

#include "phi/core/context.h"
#include "phi/core/memory.h"
#include "phi/core/plan_cache.h"
#include "phi/core/thread_pool.h"
#include "phi/core/workspace_pool.h"

namespace phi::inline v1 {

struct Context::State {
  explicit State(ContextOptions settings)
      : options(std::move(settings)),
        plans(options.cache_capacity),
        workspaces(options.allocator) {}

  static State& Of(Context& context) { return *context.state_; }

  /// The context's one T, such as a library handle, made on first use.
  template <class T>
  std::shared_ptr<T> Resource() {
    std::shared_ptr<void>& slot = resources[typeid(T)];
    if (!slot) slot = std::make_shared<T>();
    return std::static_pointer_cast<T>(slot);
  }

  /// Makes `tensor` a view without checking `meta` again.
  static void Adopt(Tensor& tensor, void* data, const TensorMeta& meta,
                    std::shared_ptr<void> owner) {
    tensor.meta_ = meta;
    tensor.data_ = data;
    tensor.owner_ = std::move(owner);
  }

  /// Throws unless tensors on `device` can be used with this context.
  void RequireServes(Device device) const;

  ContextOptions options;
  std::map<std::type_index, std::shared_ptr<void>> resources;
  PlanCache plans;
  WorkspacePool workspaces;
  std::unique_ptr<ThreadPool> thread_pool;
};

inline Context::State& StateOf(Context& context) { return Context::State::Of(context); }

}  // namespace phi::inline v1
