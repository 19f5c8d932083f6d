#pragma once

#include <mutex>

#include "python/framework.h"
#include "python/interpreter.h"

namespace phi::python {

/// Where a call's GPU work goes.
struct Placement {
  Stream stream = nullptr;
  /// Its memory comes from here, if not null. Then `stream` is this one's current stream.
  const Framework* framework = nullptr;
};

/// Calls release the interpreter's lock, so Python threads take turns on a context.
class SharedContext {
 public:
  explicit SharedContext(ContextOptions options, std::optional<Stream> own_stream = std::nullopt);

  /// Inside a CallScope.
  template <class Body>
  auto Use(const Placement& placement, const Body& body) {
    const Unlocked unlocked;
    const std::lock_guard lock(mutex_);
    context_.set_stream(placement.stream);
    allocator_->set_framework(placement.framework);
    return body(context_);
  }

  /// For work on no tensor of the caller's.
  template <class Body>
  auto Use(const Body& body) {
    const CallScope scope;
    return Use({stream.value_or(nullptr)}, body);
  }

  /// Waits for the stream of the last call.
  void Synchronize();
  int threads() const { return context_.options().threads; }

  /// Nothing: each call follows its tensors' framework.
  std::optional<Stream> stream;

 private:
  std::shared_ptr<FrameworkAllocator> allocator_ = std::make_shared<FrameworkAllocator>();
  Context context_;
  std::mutex mutex_;
};

/// This thread's context for calls that name none.
SharedContext& DefaultContext(Device device);

void BindContext(nb::module_& module);

}  // namespace phi::python
