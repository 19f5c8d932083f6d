// A context's scratch memory. Internal.
#pragma once

#include <list>
#include <memory>

#include "phi/core/cuda/cuda.h"

namespace phi::inline v1 {

/// One growing buffer for the CPU and one for each recent stream, since streams run side by side.
class WorkspacePool {
 public:
  explicit WorkspacePool(std::shared_ptr<Allocator> allocator) : allocator_(std::move(allocator)) {}

  /// For one call, which holds it until its kernels are queued. `device` is current.
  std::shared_ptr<void> Get(std::size_t bytes, Device device, Stream stream);

 private:
  struct Buffer {
    /// Nothing for the CPU.
    std::optional<cuda::QueueId> queue;
    std::shared_ptr<void> memory = nullptr;
    std::size_t bytes = 0;
  };
  static constexpr std::size_t kMaxBuffers = 8;

  std::shared_ptr<Allocator> allocator_;
  /// Its memory belongs to the graph that is captured, which no other allocator promises.
  std::shared_ptr<Allocator> graph_allocator_;
  std::list<Buffer> buffers_;  // Most recently used first.
};

}  // namespace phi::inline v1
