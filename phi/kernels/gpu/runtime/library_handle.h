// Handles of cuDNN and cuBLASLt.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "phi/core/cuda/cuda.h"
#include "phi/core/cuda/status.h"

namespace phi::inline v1::gpu {

/// For a scope, a handle that belongs to the current CUDA context and that no other thread uses.
/// Handles are never destroyed: that would wait for the GPU, and break a capture.
template <class Handle>
class BorrowedHandle {
 public:
  /// `create` makes one if none is idle.
  explicit BorrowedHandle(Handle (*create)()) : context_(cuda::ContextId()) {
    {
      const std::scoped_lock lock(Idle().mutex);
      std::list<Handle>& idle = Idle().by_context[context_];
      if (!idle.empty()) own_.splice(own_.end(), idle, idle.begin());
    }
    if (own_.empty()) own_.push_back(create());
  }
  ~BorrowedHandle() {
    const std::scoped_lock lock(Idle().mutex);
    std::list<Handle>& idle = Idle().by_context[context_];
    idle.splice(idle.begin(), own_);
  }
  BorrowedHandle(const BorrowedHandle&) = delete;
  BorrowedHandle& operator=(const BorrowedHandle&) = delete;

  Handle get() const { return own_.front(); }

 private:
  struct IdleHandles {
    std::mutex mutex;
    std::map<std::uint64_t, std::list<Handle>> by_context;
  };
  static IdleHandles& Idle() {
    static auto* const kIdle = new IdleHandles;
    return *kIdle;
  }

  /// The libraries allocate and load code whenever they like.
  cuda::RelaxedCapture relaxed_;
  std::uint64_t context_;
  std::list<Handle> own_;
};

}  // namespace phi::inline v1::gpu
