// A context's scratch memory. Internal.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "phi/core/device.h"

namespace phi::inline v1 {

/// One growing buffer for the CPU and one for each recent stream, since streams run side by side.
class WorkspacePool {
 public:
  explicit WorkspacePool(std::shared_ptr<Allocator> allocator) : allocator_(std::move(allocator)) {}

  /// Valid until the next call.
  void* Get(std::size_t bytes, Device device, Stream stream);

  /// Keeps memory that a captured CUDA graph uses for the life of the context.
  void Retain(std::shared_ptr<const void> memory);

 private:
  struct Buffer {
    Device device;
    Stream stream;
    std::shared_ptr<void> memory = nullptr;
    std::size_t bytes = 0;
  };
  static constexpr std::size_t kMaxBuffers = 8;

  std::shared_ptr<Allocator> allocator_;
  std::list<Buffer> buffers_;  // Most recently used first.
  std::vector<std::shared_ptr<const void>> retained_;
};

}  // namespace phi::inline v1
