#include "phi/core/workspace_pool.h"

#include <algorithm>

#include "phi/core/cuda.h"
#include "phi/core/memory.h"

namespace phi::inline v1 {

void* WorkspacePool::Get(std::size_t bytes, Device device, Stream stream) {
  if (!device.is_cuda()) stream = nullptr;
  const auto found = std::ranges::find_if(buffers_, [&](const Buffer& buffer) {
    return buffer.device == device && buffer.stream == stream;
  });
  if (found != buffers_.end()) {
    buffers_.splice(buffers_.begin(), buffers_, found);
  } else {
    buffers_.push_front({device, stream});
    if (buffers_.size() > kMaxBuffers) buffers_.pop_back();
  }
  Buffer& buffer = buffers_.front();
  if (buffer.bytes < bytes) {
    buffer = {device, stream};  // Free first, so that the two never add up.
    buffer.memory = AllocateShared(allocator_, bytes, device, stream);
    buffer.bytes = bytes;
  }
  if (device.is_cuda() && cuda::IsCapturing(stream)) Retain(buffer.memory);
  return buffer.memory.get();
}

void WorkspacePool::Retain(std::shared_ptr<const void> memory) {
  if (std::ranges::find(retained_, memory) == retained_.end())
    retained_.push_back(std::move(memory));
}

}  // namespace phi::inline v1
