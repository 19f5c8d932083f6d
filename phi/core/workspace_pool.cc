#include "phi/core/workspace_pool.h"

#include <algorithm>

#include "phi/core/memory.h"

namespace phi::inline v1 {

std::shared_ptr<void> WorkspacePool::Get(std::size_t bytes, Device device, Stream stream) {
  if (device.is_cuda() && allocator_->is_stream_ordered())
    return AllocateShared(allocator_, bytes, device, stream);
  const auto queue = device.is_cuda() ? std::optional(cuda::QueueOf(stream)) : std::nullopt;
  if (queue && queue->capture) {
    if (!graph_allocator_) graph_allocator_ = MakeDefaultAllocator();
    return AllocateShared(graph_allocator_, bytes, device, stream);
  }
  if (const auto found = std::ranges::find(buffers_, queue, &Buffer::queue);
      found != buffers_.end()) {
    buffers_.splice(buffers_.begin(), buffers_, found);
  } else {
    buffers_.push_front({queue});
    if (buffers_.size() > kMaxBuffers) buffers_.pop_back();
  }
  Buffer& buffer = buffers_.front();
  if (buffer.bytes < bytes) {
    buffer = {queue};  // Free first, so that the two never add up.
    buffer.memory = AllocateShared(allocator_, bytes, device, queue ? stream : nullptr);
    buffer.bytes = bytes;
  }
  return buffer.memory;
}

}  // namespace phi::inline v1
